package deploy

import _ "embed" // for go:embed

// Webhook is webhook.yaml: the Service and the MutatingWebhookConfiguration of the optional webhook.
//
//go:embed webhook.yaml
var Webhook string
