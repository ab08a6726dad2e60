package test_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

// shardHider is a proxy for OpenSearch that can leave one shard out of the routing table.
type shardHider struct {
	engine http.Handler
	// hideNext leaves the shard out of the next table, and of no other.
	hideNext atomic.Bool
	// readings counts the routing tables that it has served.
	readings atomic.Int64
}

func (h *shardHider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.Contains(r.URL.Path, "routing_table") {
		h.engine.ServeHTTP(w, r)
		return
	}
	defer h.readings.Add(1)
	reply := httptest.NewRecorder()
	h.engine.ServeHTTP(reply, r)
	var state map[string]any
	if json.Unmarshal(reply.Body.Bytes(), &state) != nil {
		w.WriteHeader(reply.Code) // The worker has given the request up.
		return
	}
	if h.hideNext.Swap(false) {
		unstructured.RemoveNestedField(state, "routing_table", "indices", "logs", "shards", "0")
	}
	_ = json.NewEncoder(w).Encode(state) // The worker retries a reply that it does not get.
}

func TestAMigrationWhoseCountGoesUpAndDownStaysPaused(t *testing.T) {
	c := newCluster(t, labtest.Options{})
	s, _ := c.runStandIn("")
	c.Deploy(workload.StatefulSet("data", 3, workload.Parallel()))
	s.load(3)
	backend, err := url.Parse(s.URL())
	require.NoError(t, err)
	hider := &shardHider{engine: httputil.NewSingleHostReverseProxy(backend)}
	front := httptest.NewServer(hider)
	t.Cleanup(front.Close)
	s.service.URL = front.URL
	s.enterInPolicy()
	awaitThreeReadings := func() {
		before := hider.readings.Load()
		c.Eventually(func(t *assert.CollectT) { assert.GreaterOrEqual(t, hider.readings.Load(), before+3) })
	}

	// The leaving member holds three copies. It seems to hold two at first, and once more during the pause.
	hider.hideNext.Store(true)
	r := s.stall("shrink", 2)
	first := r.paused(status.DataMigrationStalled)
	awaitThreeReadings()
	hider.hideNext.Store(true)
	awaitThreeReadings()

	assert.Equal(t, first.Since, r.paused(status.DataMigrationStalled).Since, "the pause has not ended in between")
	r.send(status.SignalAbort, "")
	r.ends(status.Aborted)
}
