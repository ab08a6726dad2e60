package labtest

import "github.com/stretchr/testify/require"

// InstallWebhook applies the shipped webhook manifest, aimed at a loopback HOST:PORT in place of its Service.
// The webhook works once whoever serves that address has filled in the caBundle, which webhook.Probe tells.
func (l *Lab) InstallWebhook(address string) {
	l.t.Helper()
	manifest, err := l.WebhookManifest(address)
	require.NoError(l.t, err)
	l.Pipe(manifest, "kubectl", "apply", "--validate=false", "--filename=-").OK()
}
