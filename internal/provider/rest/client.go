// Package rest calls the JSON API of a data service or a hook, and keeps its address and credentials out of every error.
package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/provider/deadline"
)

const (
	timeout = 10 * time.Second
	// maxReplyMiB leaves room for a routing table of some 200,000 shards.
	maxReplyMiB = 32
)

// ErrForeign means that the server is not the engine that the policy says it is.
var ErrForeign = fmt.Errorf("%w: the answer is not from this engine's API; check type and url in the policy", data.ErrMisconfigured)

// Client calls one service.
type Client struct {
	base        url.URL
	credentials Credentials
	http        *http.Client
}

// New returns a client for the API below base. It holds no connection, so it needs no closing.
func New(base url.URL, credentials Credentials) *Client {
	return &Client{base: base, credentials: credentials, http: &http.Client{
		Timeout:   timeout,
		Transport: deadline.Enforce(&http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: credentials.tls, DisableKeepAlives: true}),
		// A redirect would take the client certificate along, and turn a change into a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Request is one call.
type Request struct {
	// Action says what the call is for, and starts its error.
	Action string
	// Method is GET unless set.
	Method string
	Path   string
	Query  url.Values
	// Body, if set, is sent as JSON.
	Body any
}

// Do makes the call and decodes its answer into reply, unless that is nil.
func (c *Client) Do(ctx context.Context, request Request, reply any) error {
	if err := c.do(ctx, request, reply); err != nil {
		return fmt.Errorf("%s: %w", request.Action, err)
	}
	return nil
}

func (c *Client) do(ctx context.Context, request Request, reply any) error {
	outgoing, err := c.prepare(ctx, request)
	if err != nil {
		return err
	}
	response, err := c.http.Do(outgoing)
	if err != nil {
		return transportError(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyMiB<<20+1))
	switch {
	case err != nil:
		return transportError(err)
	case len(body) > maxReplyMiB<<20:
		return fmt.Errorf("the answer is larger than %d MiB", maxReplyMiB)
	case response.StatusCode/100 != 2:
		return c.refusal(response.StatusCode, body)
	case reply != nil && json.Unmarshal(body, reply) != nil:
		return ErrForeign
	}
	return nil
}

func (c *Client) prepare(ctx context.Context, request Request) (*http.Request, error) {
	var body []byte
	if request.Body != nil {
		var err error
		body, err = json.Marshal(request.Body)
		if err != nil {
			return nil, fmt.Errorf("encode the request: %w", err)
		}
	}
	address := c.base
	address.Path = strings.TrimRight(address.Path, "/") + request.Path
	query := address.Query()
	maps.Copy(query, request.Query)
	address.RawQuery = query.Encode()
	outgoing, err := http.NewRequestWithContext(ctx, request.Method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the URL is not valid") // The library's error quotes it.
	}
	outgoing.Header.Set("Accept", "application/json")
	if body != nil {
		outgoing.Header.Set("Content-Type", "application/json")
	}
	c.credentials.authorize(outgoing)
	return outgoing, nil
}
