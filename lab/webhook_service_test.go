package lab

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheWebhooksCallsReachAWorkerThatIsLeft(t *testing.T) {
	worker := func(name string) *httptest.Server {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) }))
		t.Cleanup(server.Close)
		return server
	}
	first, second := worker("first"), worker("second")
	service, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer service.Close()
	go forward(service, []string{first.Listener.Addr().String(), second.Listener.Addr().String()})
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	answer := func() string {
		response, err := client.Get("http://" + service.Addr().String())
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(body)
	}

	assert.Equal(t, "first", answer())
	first.Close()
	assert.Equal(t, "second", answer())
}
