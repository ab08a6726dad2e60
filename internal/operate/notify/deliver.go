package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/operate/render"
)

const (
	secretKey      = "url"
	requestTimeout = 10 * time.Second
)

// Sender delivers notifications. Its errors go into histories and logs, so none holds any part of a URL or an answer.
type Sender struct {
	Policy  PolicyReader
	Secrets typedcorev1.SecretInterface
}

// Deliver makes one try. It does nothing for a receiver that has left the policy.
func (s Sender) Deliver(ctx context.Context, d call.Delivery) (struct{}, error) {
	p, err := s.Policy()
	if err != nil {
		return struct{}{}, err
	}
	receiver, listed := p.Notification(d.Receiver)
	if !listed {
		return struct{}{}, nil
	}
	if err := s.send(ctx, receiver, d.Notification); err != nil {
		return struct{}{}, fmt.Errorf("notify %s: %w", d.Receiver, err)
	}
	return struct{}{}, nil
}

func (s Sender) send(ctx context.Context, receiver policy.Notification, n status.Notification) error {
	address, err := Address(ctx, s.Secrets, receiver)
	if err != nil {
		return err
	}
	var message any = n
	if receiver.Format == policy.Slack {
		message = slackMessage{Text: slackEscapes.Replace(render.Screen{}.Text(render.Notification(n)))}
	}
	body, _ := json.Marshal(message) // These types always encode.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), bytes.NewReader(body))
	if err != nil {
		return errors.New("its URL is not valid")
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", n.Key)
	// A redirect would turn the POST into a GET, which a receiver may answer with 200.
	client := http.Client{Timeout: requestTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return errors.New(describe(err))
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

// Address reads a receiver's URL from its Secret.
func Address(ctx context.Context, secrets typedcorev1.SecretInterface, receiver policy.Notification) (*url.URL, error) {
	secret, err := secrets.Get(ctx, receiver.Secret, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read its Secret: %w", err)
	}
	// A file that was saved by an editor may have a byte order mark, and a final line break.
	address, err := url.Parse(strings.Trim(string(secret.Data[secretKey]), "\ufeff \t\r\n"))
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		return nil, fmt.Errorf("the Secret %s needs the key %s, with a URL that starts with https:// or http://", receiver.Secret, secretKey)
	}
	return address, nil
}

// describe says why a request failed without the error's own text, which quotes the URL.
func describe(err error) string {
	if _, unknown := errors.AsType[*net.DNSError](err); unknown {
		return "its host name cannot be resolved"
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return "its certificate is not trusted"
	}
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return "it did not answer within " + requestTimeout.String()
	}
	return "it cannot be reached"
}

// slackMessage turns Slack's formatting and previews off, so that the text shows as it is.
type slackMessage struct {
	Text        string `json:"text"`
	Markdown    bool   `json:"mrkdwn"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

// slackEscapes keeps text from becoming a mention or a link.
var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
