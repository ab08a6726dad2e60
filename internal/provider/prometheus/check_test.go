package prometheus_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/provider/prometheus"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/promtest"
)

func run(ctx context.Context, url, query string) error {
	return prometheus.Run(ctx, policy.Check{Name: "kafka", Prometheus: policy.Prometheus{URL: url, Query: query}})
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// startPrometheus returns the URL of a real Prometheus, once it has scraped one gauge.
func startPrometheus(t *testing.T) string {
	t.Helper()
	url := promtest.Start(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "under_replicated 2") })
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.NoError(c, run(t.Context(), url, "under_replicated"))
	}, 2*time.Minute, 100*time.Millisecond)
	return url
}

func TestACheckPassesWhenPrometheusReturnsASample(t *testing.T) {
	url := startPrometheus(t)
	for _, query := range []string{`sum(under_replicated{job=~"l.+"}) + 1 == 3`, "vector(0)", "under_replicated[1m]", "1"} {
		assert.NoError(t, run(t.Context(), url, query), query)
	}
	for _, suffix := range []string{"/", "/api/v1/query", "?timeout=5s"} {
		assert.NoError(t, run(t.Context(), url+suffix, "up"), suffix)
	}
	assert.EqualError(t, run(t.Context(), url, "sum(under_replicated)\n== 0"), "check kafka: the query returned no sample: sum(under_replicated) == 0")
	assert.ErrorContains(t, run(t.Context(), url, `"text"`), "no sample")
	assert.ErrorContains(t, run(t.Context(), url, "sum("), "parse error")
	assert.EqualError(t, run(t.Context(), url+"/wrong", "up"), "check kafka: the server answered 404 Not Found")
}

func TestCredentialsInTheURLAreSentAndNeverShown(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		fmt.Fprintf(w, `{"status": "error", "error": "%s with %s\nat %s via http://store.test/x %s"}`, user, password, r.Host, strings.Repeat("x", 999))
	})
	err := run(t.Context(), strings.Replace(url, "//", "//ops:hunter2@", 1), "up")
	require.ErrorContains(t, err, "check kafka: the query failed: ops with … at … via … xxx")
	assert.Less(t, len(err.Error()), 300)
}

func TestAFailureIsExplainedWithoutTheAddress(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	page := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") })
	huge := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.Repeat(" ", 9<<20)) })
	closed := "http://" + labtest.ClosedAddress(t)

	for url, want := range map[string]string{
		closed:        "cannot reach Prometheus: connection refused",
		untrusted.URL: "cannot reach Prometheus: its certificate is not trusted, has expired or is for another name",
		strings.Replace(page, "http", "https", 1): "cannot reach Prometheus: it speaks HTTP, but the URL says https",
		page: "the server's answer is not from the Prometheus API; check the URL in the policy",
		huge: "the answer is larger than 8 MiB; aggregate the query, with count() for example",
	} {
		assert.EqualError(t, run(t.Context(), url, "up"), "check kafka: "+want)
	}
}

func TestASilentServerTimesOut(t *testing.T) {
	silent := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	assert.EqualError(t, run(ctx, silent, "up"), "check kafka: cannot reach Prometheus: no answer in time")
}
