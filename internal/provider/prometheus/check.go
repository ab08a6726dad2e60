// Package prometheus asks the policy's checks.
package prometheus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/provider/scrub"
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

func unreachable(err error) error { return fmt.Errorf("cannot reach Prometheus: %w", scrub.Cause(err)) }

// withoutAddress makes other people's words fit for a history. A proxy's error may repeat the
// address that we called, or name its own backends.
func withoutAddress(words string, address *url.URL) string {
	password, _ := address.User.Password()
	return scrub.Private{Secrets: []string{password}, Names: []string{address.Hostname()}}.Words(words, maxWords)
}
