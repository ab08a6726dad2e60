package scrub_test

import (
	"context"
	"errors"
	"net"
	"net/url"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/provider/scrub"
)

func TestWordsLoseAddressesAndCredentialsAndNothingElse(t *testing.T) {
	private := scrub.Private{Secrets: []string{"", "hunter2"}, Names: []string{"", "solr", "\xff"}}
	for words, want := range map[string]string{
		"at https://u:p@a.test/b?c=d (see http://e)": "at … (see …)",
		"at http://[2001:db8::1]:9200/path now":      "at … now",
		"[192.0.2.1:9300] and 192.0.2.2":             "[…] and …",
		"[::1]:9200, [fe80::1%eth0]":                 "…, …",
		"2001:DB8::1, fd00::1, fd00::a:b":            "…, …, …",
		"d-0.svc.ns:8983_x":                          "…_x",
		"xhunter2x":                                  "x…x",
		"Solr:8983 runs solrcloud":                   "… runs solrcloud",
		"two\nlines":                                 "two lines",
		"max_over_time(job:up:sum[1d:5m]) > 0.5":     "max_over_time(job:up:sum[1d:5m]) > 0.5",
		"shard [logs][0] at 12:30:05":                "shard [logs][0] at 12:30:05",
	} {
		assert.Equal(t, want, private.Words(words, 100))
	}
	assert.Equal(t, "ab …", private.Words("ab hunter2", 6), "clipping leaves no part of a secret")
}

func TestACauseHoldsNoAddress(t *testing.T) {
	for want, cause := range map[string]error{
		"its host name does not resolve": &net.DNSError{Name: "private.test", IsTimeout: true},
		"no answer in time":              context.DeadlineExceeded,
		"context canceled":               context.Canceled,
		"connection refused":             &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED},
		"the connection failed":          errors.New("private.test hung up"),
	} {
		assert.EqualError(t, scrub.Cause(&url.Error{Op: "Get", URL: "http://private.test", Err: cause}), want)
	}
}
