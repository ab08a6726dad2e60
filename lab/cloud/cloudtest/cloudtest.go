// Package cloudtest serves a cloud.Cloud for the length of one test.
package cloudtest

import (
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/tidegate/tidegate/lab/cloud"
)

// Serve starts a Cloud on loopback and replaces the process's AWS variables with ones that lead only
// there, so the SDK's default configuration is safe to load. The test cannot be parallel.
func Serve(t testing.TB, config cloud.Config) *cloud.Cloud {
	t.Helper()
	c := cloud.New(config)
	t.Cleanup(c.Close)
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	Confine(t, server.URL)
	return c
}

// Confine replaces the process's AWS variables with dummy credentials and the endpoint at url.
func Confine(t testing.TB, url string) {
	t.Helper()
	for _, variable := range os.Environ() {
		if key, _, _ := strings.Cut(variable, "="); strings.HasPrefix(key, "AWS_") {
			t.Setenv(key, "") // Has it put back afterwards.
			os.Unsetenv(key)
		}
	}
	for _, variable := range cloud.Env(url) {
		key, value, _ := strings.Cut(variable, "=")
		t.Setenv(key, value)
	}
}
