package rest

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"syscall"

	"github.com/tidegate/tidegate/internal/data"
	"github.com/tidegate/tidegate/internal/text"
)

const maxWords = 600

// addresses matches URLs, IPv4 and IPv6 addresses, and dotted host names with a port.
var addresses = regexp.MustCompile(`\w+://[^\s\])]+|\b\d{1,3}(\.\d{1,3}){3}(:\d+)?|(?i:[0-9a-f]{0,4}:){3,}[0-9a-fA-F]{1,4}|\b[0-9a-fA-F]{1,4}::[0-9a-fA-F]{1,4}\b|[\w-]+(\.[\w-]+)+:\d+`)

// Words makes the engine's words fit for a history: one short line, without addresses or credentials.
func (c *Client) Words(words string) string {
	for _, secret := range []string{c.credentials.proof, c.credentials.password} {
		if secret != "" {
			words = strings.ReplaceAll(words, secret, "…")
		}
	}
	words = addresses.ReplaceAllString(words, "…")
	// These may be as short as "solr", so only whole words go.
	for _, name := range []string{c.base.Hostname(), c.credentials.username} {
		if word, err := regexp.Compile(`(?i)\b` + regexp.QuoteMeta(name) + `\b(:\d+)?`); err == nil && name != "" {
			words = word.ReplaceAllString(words, "…")
		}
	}
	return text.Clip(text.Terminal(words), maxWords)
}

// refusal explains an answer whose status is not a success.
func (c *Client) refusal(status int, body []byte) error {
	answer := strings.TrimSpace(fmt.Sprintf("it answered %d %s", status, http.StatusText(status)))
	switch {
	case status/100 == 3:
		return fmt.Errorf("%w: %s; redirects are not followed, so put the final URL in the policy", data.ErrMisconfigured, answer)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%w: %s; check the credentials in the Secret and their permissions", data.ErrMisconfigured, answer)
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return fmt.Errorf("%w (%s)", ErrForeign, answer)
	}
	var reply struct{ Error struct{ Reason, Msg string } }
	_ = json.Unmarshal(body, &reply) // A proxy's page has no words worth repeating.
	if words := cmp.Or(reply.Error.Reason, reply.Error.Msg); words != "" {
		answer += ": " + c.Words(words)
	}
	switch status {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return fmt.Errorf("%w: %s", data.ErrUnreachable, answer)
	}
	return errors.New(answer)
}

// transportError wraps none of the library's errors, as they hold the address.
func transportError(err error) error {
	if errors.Is(err, context.Canceled) {
		return context.Canceled
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: its certificate is not signed by ca.crt in the Secret, has expired or is for another name", data.ErrMisconfigured)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return fmt.Errorf("%w: it speaks HTTP, but the URL says https", data.ErrMisconfigured)
	}
	cause := "the connection failed"
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		cause = "its host name does not resolve"
	} else if network, ok := errors.AsType[net.Error](err); ok && network.Timeout() {
		cause = "no answer in time"
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		cause = errno.Error()
	} else if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return fmt.Errorf("%w: it refused the handshake (%s); check tls.crt and tls.key in the Secret", data.ErrMisconfigured, op.Err.Error())
	}
	return fmt.Errorf("%w: %s", data.ErrUnreachable, cause)
}
