package lab

import (
	"fmt"
	"os"
	"regexp"

	"github.com/tidegate/tidegate/lab/proc"
)

var webhookService = regexp.MustCompile(`service: \{.*\}`)

// WebhookManifest returns the shipped manifest, aimed at a loopback HOST:PORT: the lab has no network in which its
// Service would lead anywhere.
func (l *Lab) WebhookManifest(address string) (string, error) {
	manifest, err := os.ReadFile(proc.InCheckout(l.config.Tools, "deploy/webhook.yaml"))
	if err != nil {
		return "", fmt.Errorf("read the webhook's manifest: %w", err)
	}
	return webhookService.ReplaceAllLiteralString(string(manifest), "url: https://"+address), nil
}
