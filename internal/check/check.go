// Package check asks the policy's checks.
package check

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/tidegate/tidegate/internal/policy"
	"github.com/tidegate/tidegate/internal/text"
)

const (
	timeout  = 10 * time.Second
	maxReply = 8 << 20
	maxWords = 200
)

// Run returns nil when the check's query returns a sample.
//
// Its error is one short line for an operator. Errors enter workflow histories, where the policy's
// URLs must not, so it never holds the address and wraps no error that does.
func Run(ctx context.Context, check policy.Check) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := ask(ctx, check.Prometheus); err != nil {
		return fmt.Errorf("check %s: %w", text.Terminal(check.Name), err)
	}
	return nil
}

// reply is the envelope of Prometheus's HTTP API.
type reply struct {
	Status string `json:"status"`
	Error  string `json:"error"`
	Data   struct {
		ResultType string            `json:"resultType"`
		Result     []json.RawMessage `json:"result"`
	} `json:"data"`
}

func ask(ctx context.Context, prometheus policy.Prometheus) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, prometheus.URL, nil)
	if err != nil {
		return errors.New("its URL is not valid")
	}
	address := request.URL
	if !strings.HasSuffix(address.Path, "/api/v1/query") {
		address = address.JoinPath("/api/v1/query")
		address.Path = "/" + strings.TrimPrefix(address.Path, "/") // JoinPath leaves an empty path relative.
	}
	parameters := address.Query()
	parameters.Set("query", prometheus.Query)
	address.RawQuery = parameters.Encode()
	request.URL = address

	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return unreachable(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	if err != nil {
		return unreachable(err)
	}

	var answer reply
	understood := json.Unmarshal(body, &answer) == nil
	switch {
	case len(body) > maxReply:
		return errors.New("the answer is larger than 8 MiB; aggregate the query, with count() for example")
	case understood && answer.Status == "error":
		return fmt.Errorf("the query failed: %s", withoutAddress(answer.Error, address))
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	case !understood || answer.Status != "success":
		return errors.New("the server's answer is not from the Prometheus API; check the URL in the policy")
	case len(answer.Data.Result) == 0 || answer.Data.ResultType == "string":
		return fmt.Errorf("the query returned no sample: %s", withoutAddress(prometheus.Query, address))
	}
	return nil
}

// unreachable says why a request failed in our own words, as the library's include the address.
func unreachable(err error) error {
	var (
		lookup      *net.DNSError
		certificate *tls.CertificateVerificationError
		errno       syscall.Errno
		network     net.Error
		cause       = errors.New("the connection failed")
	)
	switch {
	case errors.Is(err, context.Canceled):
		cause = context.Canceled
	case errors.As(err, &lookup):
		cause = errors.New("its host name does not resolve")
	case errors.As(err, &network) && network.Timeout():
		cause = errors.New("no answer in time")
	case errors.As(err, &certificate):
		cause = errors.New("its certificate is not trusted, has expired or is for another name")
	case errors.Is(err, http.ErrSchemeMismatch):
		cause = errors.New("it speaks HTTP, but the URL says https")
	case errors.As(err, &errno):
		cause = errno
	}
	return fmt.Errorf("cannot reach Prometheus: %w", cause)
}

// withoutAddress makes other people's words fit for a history. A proxy's error may repeat the
// address that we called, or name its own backends.
func withoutAddress(words string, address *url.URL) string {
	const ip = `\b\d{1,3}(\.\d{1,3}){3}|\[[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*\]`
	host := regexp.QuoteMeta(strings.ToValidUTF8(address.Hostname(), ""))
	anyAddress := regexp.MustCompile(`(?i)\S+://\S+|(` + ip + `|\b` + host + `\b)(:\d+)?`)
	if password, _ := address.User.Password(); password != "" {
		words = strings.ReplaceAll(words, password, "…")
	}
	words = anyAddress.ReplaceAllString(words, "…")
	return text.Clip(text.Terminal(words), maxWords)
}
