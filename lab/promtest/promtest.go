// Package promtest gives a test a real Prometheus.
package promtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/lab/proc"
)

// Start runs a Prometheus that scrapes a handler every second, and returns its URL. The first
// scrape comes some seconds later.
func Start(t *testing.T, metrics http.HandlerFunc) string {
	t.Helper()
	target := httptest.NewServer(metrics)
	t.Cleanup(target.Close)
	return Scrape(t, []string{target.Listener.Addr().String()})
}

// Scrape is Start for targets that run already, as HOST:PORT. Files of rules, given by absolute paths,
// are evaluated every second.
func Scrape(t *testing.T, targets []string, ruleFiles ...string) string {
	t.Helper()
	tools, err := proc.FindTools(".")
	require.NoError(t, err)
	dir := t.TempDir()
	config := filepath.Join(dir, "config.yaml")
	scrape := fmt.Appendf(nil, `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: %s
scrape_configs: [{job_name: lab, static_configs: [{targets: %s}]}]`, list(ruleFiles), list(targets))
	require.NoError(t, os.WriteFile(config, scrape, 0o600))

	var ports proc.Ports
	var port proc.Port
	require.NoError(t, ports.Reserve(&port))
	t.Cleanup(ports.Release)
	url := "http://" + port.Address()
	server, err := proc.Start(t.Context(), proc.Spec{
		Path: filepath.Join(tools, "prometheus"), Log: filepath.Join(dir, "log"), Ready: proc.Answers(http.DefaultClient, url+"/-/ready"),
		Args: []string{"--config.file=" + config, "--storage.tsdb.path=" + dir, "--web.listen-address=" + port.Address()},
	})
	require.NoError(t, err)
	t.Cleanup(server.Kill)
	return url
}

func list(items []string) []byte {
	encoded, _ := json.Marshal(items) // Strings always encode.
	return encoded
}
