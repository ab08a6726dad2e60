package karpenter

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/tidegate/tidegate/internal/api/pool"
)

// The real API server and the real Karpenter are in the long tests. This stand-in counts requests
// and breaks a watch at a chosen moment.
type server struct {
	lists     atomic.Int64
	forbidden atomic.Bool
	// events go to the watch, which an empty one ends.
	events chan string
}

func claimJSON(name string) string {
	return fmt.Sprintf(`{"apiVersion":"karpenter.sh/v1","kind":"NodeClaim","metadata":{"name":%q}}`, name)
}

func serve(t *testing.T) (*server, *Provider) {
	s, mux := &server{events: make(chan string)}, http.NewServeMux()
	nodePool, err := parse(t, fmt.Sprintf(poolManifest, "")).MarshalJSON()
	require.NoError(t, err)
	mux.HandleFunc("/apis/karpenter.sh/v1/nodepools/web", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(nodePool)
	})
	mux.HandleFunc("/apis/karpenter.sh/v1/nodeclaims", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		const page = `{"apiVersion":"karpenter.sh/v1","kind":"NodeClaimList","metadata":{"continue":%q},"items":[%s]}`
		switch {
		case s.forbidden.Load():
			w.WriteHeader(http.StatusForbidden)
		case r.FormValue("watch") != "":
			w.(http.Flusher).Flush()
			for event := <-s.events; event != ""; event = <-s.events {
				fmt.Fprintln(w, event)
				w.(http.Flusher).Flush()
			}
		case r.FormValue("continue") == "":
			s.lists.Add(1)
			fmt.Fprintf(w, page, "more", claimJSON("a"))
		default:
			fmt.Fprintf(w, page, "", claimJSON("b"))
		}
	})
	listener := httptest.NewServer(mux)
	t.Cleanup(func() { close(s.events); listener.Close() })
	return s, New(dynamic.NewForConfigOrDie(&rest.Config{Host: listener.URL, QPS: -1}))
}

func TestPollingListsTheClaimsOnceAndNeverServesABrokenWatch(t *testing.T) {
	s, p := serve(t)
	shows := func(want ...string) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			state, err := p.Describe(t.Context(), "web")
			require.NoError(c, err)
			var ids []string
			for _, m := range state.Machines {
				ids = append(ids, m.ID)
			}
			assert.Equal(c, want, ids)
		}, time.Minute, 10*time.Millisecond)
	}
	shows("a", "b")
	s.events <- `{"type":"ADDED","object":` + claimJSON("c") + `}`
	s.events <- `{"type":"DELETED","object":` + claimJSON("a") + `}`
	shows("b", "c")
	assert.EqualValues(t, 1, s.lists.Load())

	s.forbidden.Store(true)
	s.events <- ""
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, err := p.Describe(t.Context(), "web")
		assert.ErrorIs(c, err, pool.ErrRefused)
	}, time.Minute, 10*time.Millisecond)

	s.forbidden.Store(false)
	shows("a", "b")
}

func TestNodesWithoutKarpentersLabelCostNoRequest(t *testing.T) {
	names, err := (&Provider{}).List(t.Context(), []*corev1.Node{{}})
	require.NoError(t, err)
	assert.Empty(t, names)
}
