// Package scrub keeps the policy's addresses and credentials out of errors, since those enter workflow histories.
package scrub

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"regexp"
	"strings"
	"syscall"

	"github.com/tidegate/tidegate/internal/api/text"
)

const hidden = "…"

var addresses = regexp.MustCompile(`(?i)` + strings.Join([]string{
	`\w+://(\[[^\s\]]*\]|[^\s\])])+`,                      // a URL
	`\b\d{1,3}(\.\d{1,3}){3}(:\d+)?`,                      // IPv4
	`\[[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*(%\w+)?\](:\d+)?`,   // IPv6 in brackets
	`([0-9a-f]{0,4}:){3,}[0-9a-f]{1,4}`,                   // IPv6
	`\b[0-9a-f]{1,4}(::[0-9a-f]{1,4})(:[0-9a-f]{1,4})*\b`, // IPv6 that is shortened early
	`[\w-]+(\.[\w-]+)+:\d+`,                               // a dotted host name with a port
}, "|"))

// Private is what must not be repeated of one server, beside all that looks like an address.
type Private struct {
	// Secrets are hidden wherever they occur, in this order.
	Secrets []string
	// Names, such as its host's, may be as short as "solr", so they are hidden only as whole words.
	Names []string
}

// Words makes a server's words one line of at most limit characters, with nothing private in it.
func (p Private) Words(words string, limit int) string {
	for _, secret := range p.Secrets {
		if secret != "" {
			words = strings.ReplaceAll(words, secret, hidden)
		}
	}
	words = addresses.ReplaceAllString(words, hidden)
	for _, name := range p.Names {
		name = strings.ToValidUTF8(name, "")
		if name != "" {
			words = regexp.MustCompile(`(?i)\b`+regexp.QuoteMeta(name)+`\b(:\d+)?`).ReplaceAllString(words, hidden)
		}
	}
	return text.Clip(text.Terminal(words), limit)
}

// The causes that no retry mends.
var (
	ErrCertificate = errors.New("its certificate is not trusted, has expired or is for another name")
	ErrPlainHTTP   = errors.New("it speaks HTTP, but the URL says https")
)

// Cause says why an HTTP request failed. It wraps none of the library's errors that hold the address.
func Cause(err error) error {
	if errors.Is(err, context.Canceled) {
		return context.Canceled
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return ErrCertificate
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return ErrPlainHTTP
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("its host name does not resolve")
	}
	if network, ok := errors.AsType[net.Error](err); ok && network.Timeout() {
		return errors.New("no answer in time")
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return errors.New("the connection failed")
}
