package labtest

import (
	"regexp"

	"github.com/tidegate/tidegate/deploy"
)

var webhookService = regexp.MustCompile(`service: \{.*\}`)

// InstallWebhook applies the shipped webhook manifest, aimed at a loopback HOST:PORT in place of its Service.
// The webhook works once whoever serves that address has filled in the caBundle, which webhook.Probe tells.
func (l *Lab) InstallWebhook(address string) {
	l.t.Helper()
	manifest := webhookService.ReplaceAllLiteralString(deploy.Webhook, "url: https://"+address)
	l.Pipe(manifest, "kubectl", "apply", "--validate=false", "--filename=-").OK()
}
