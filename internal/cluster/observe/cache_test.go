package observe

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/plane"
	"github.com/tidegate/tidegate/lab/proc"
)

func TestStartSaysWhyTheServerCannotBeRead(t *testing.T) {
	closed := "http://" + labtest.ClosedAddress(t)
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer silent.Close()
	for url, want := range map[string]string{
		closed:     `^list [a-z ]+: .*connection refused$`,
		silent.URL: `^list nodes: the API server has not answered for 1s: .*$`,
	} {
		c := NewCache(kubernetes.NewForConfigOrDie(&rest.Config{Host: url}), "tidegate")
		c.patience = time.Second
		assert.Regexp(t, want, c.Start(t.Context()))
		assert.Error(t, c.Err())
	}
}

// link stands between a cache and the API server.
type link struct {
	mu sync.Mutex
	// refuse and stall act on the requests whose URL contains them, unless they are "".
	refuse, stall string
	open          []context.CancelFunc
	requests      []string
	next          http.RoundTripper
}

func (l *link) RoundTrip(r *http.Request) (*http.Response, error) {
	l.mu.Lock()
	url := r.URL.String()
	refused, stalled := l.refuse != "" && strings.Contains(url, l.refuse), l.stall != "" && strings.Contains(url, l.stall)
	ctx, cancel := context.WithCancel(r.Context())
	l.open, l.requests = append(l.open, cancel), append(l.requests, url)
	l.mu.Unlock()
	switch {
	case refused:
		reply := httptest.NewRecorder()
		reply.WriteHeader(http.StatusServiceUnavailable)
		return reply.Result(), nil
	case stalled:
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return l.next.RoundTrip(r.WithContext(ctx))
}

// set also breaks every open request.
func (l *link) set(refuse, stall string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refuse, l.stall = refuse, stall
	for _, cancel := range l.open {
		cancel()
	}
}

func (l *link) count(part string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(strings.Join(l.requests, "\n"), part)
}

// awaitChange looks only when Changed says to, so it also tests that.
func awaitChange(t *testing.T, c *Cache, condition func() bool) {
	t.Helper()
	deadline := time.After(2 * time.Minute)
	for changed := c.Changed(); !condition(); changed = c.Changed() {
		select {
		case <-changed:
		case <-deadline:
			require.FailNow(t, "timed out", "the cache's error is %v", c.Err())
		}
	}
}

func cachedNode(c *Cache, name string) (node *corev1.Node) {
	c.Read(func(cluster *snapshot.Cluster) { node = cluster.Node(name) })
	return node
}

func TestTheCacheFollowsARealAPIServer(t *testing.T) {
	tools, err := proc.FindTools(".")
	require.NoError(t, err)
	p, err := plane.Start(t.Context(), t.TempDir(), tools)
	require.NoError(t, err)
	defer p.Close()
	admin, err := p.Client(plane.Admin)
	require.NoError(t, err)
	core, create := admin.CoreV1(), metav1.CreateOptions{}

	connect := func(user plane.User, namespace string) (*Cache, *link) {
		l, config := &link{}, p.Config(user)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { l.next = next; return l })
		c := NewCache(kubernetes.NewForConfigOrDie(config), namespace)
		c.patience = 4 * time.Second
		return c, l
	}
	start := func(t *testing.T) (*Cache, *link) {
		c, l := connect(plane.Worker, "tidegate")
		require.NoError(t, c.Start(t.Context()))
		return c, l
	}
	addNode := func(t *testing.T, name string) *corev1.Node {
		node, err := core.Nodes().Create(t.Context(), snaptest.New().Node(name, "a"), create)
		require.NoError(t, err)
		return node
	}
	deleteNode := func(t *testing.T, name string) {
		require.NoError(t, core.Nodes().Delete(t.Context(), name, metav1.DeleteOptions{}))
	}

	t.Run("it lists in pages, trims, and follows changes", func(t *testing.T) {
		addPod := func(name string) {
			pod := snaptest.New().Pod(name, "n1", func(p *corev1.Pod) { p.Spec.Containers[0].Image = "none" })
			_, err := core.Pods(pod.Namespace).Create(t.Context(), pod, create)
			require.NoError(t, err)
		}
		for i := range pageSize + 1 {
			addPod(fmt.Sprint("p", i))
		}
		c, l := start(t)
		assert.NoError(t, c.Err())
		assert.Equal(t, 1, l.count("/pods?continue="))
		addPod("late")
		node := addNode(t, "n1")
		var pods []*corev1.Pod
		awaitChange(t, c, func() bool {
			c.Read(func(cluster *snapshot.Cluster) { pods = cluster.PodsOn("n1") })
			return len(pods) == pageSize+2 && c.NodesReached(node.ResourceVersion)
		})
		assert.NotNil(t, cachedNode(c, "n1"))
		assert.False(t, c.NodesReached(node.ResourceVersion+"0"))
		assert.Empty(t, pods[0].Spec.Containers[0].Image+pods[1].Spec.Containers[0].Image)
	})

	t.Run("it keeps ConfigMaps whole", func(t *testing.T) {
		c, _ := start(t)
		policy := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "policy"}, Data: map[string]string{"a": strings.Repeat("x", 9000)}}
		_, err := core.ConfigMaps("tidegate").Create(t.Context(), policy, create)
		require.NoError(t, err)
		awaitChange(t, c, func() bool { return c.ConfigMap("policy") != nil })
		assert.Equal(t, policy.Data, c.ConfigMap("policy").Data)
		require.NoError(t, core.ConfigMaps("tidegate").Delete(t.Context(), "policy", metav1.DeleteOptions{}))
		awaitChange(t, c, func() bool { return c.ConfigMap("policy") == nil })
	})

	t.Run("a missing namespace is fine, and a forbidden one is named", func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		c, _ := connect(plane.Admin, "missing")
		require.NoError(t, c.Start(ctx))
		stop()
		awaitChange(t, c, func() bool { return c.Err() != nil })
		assert.EqualError(t, c.Err(), "the cluster is no longer watched: context canceled")

		c, _ = connect(plane.Worker, "default")
		assert.Regexp(t, `^list configmaps in namespace default: configmaps is forbidden: .*$`, c.Start(t.Context()))
	})

	for name, outage := range map[string]struct{ refuse, stall, want string }{
		"one resource fails":   {refuse: "/nodes", want: "nodes: "},
		"the server is silent": {stall: "/api", want: "the API server has not answered for 4s"},
	} {
		t.Run("it is stale until it has caught up after "+name, func(t *testing.T) {
			addNode(t, "deleted")
			c, l := start(t)
			unchanged := cachedNode(c, "n1")
			l.set(outage.refuse, outage.stall)
			awaitChange(t, c, func() bool { return strings.Contains(fmt.Sprint(c.Err()), outage.want) })
			deleteNode(t, "deleted")
			fleeting := addNode(t, "fleeting")
			deleteNode(t, "fleeting")
			assert.False(t, c.NodesReached(fleeting.ResourceVersion))

			l.set("", "")
			awaitChange(t, c, func() bool { return c.Err() == nil })
			assert.Nil(t, cachedNode(c, "deleted"))
			assert.True(t, c.NodesReached(fleeting.ResourceVersion))
			assert.Same(t, unchanged, cachedNode(c, "n1"))
		})
	}

	t.Run("it does not wait for ever for a watch to open", func(t *testing.T) {
		c, l := connect(plane.Worker, "tidegate")
		l.set("", "/nodes?allowWatchBookmarks")
		require.NoError(t, c.Start(t.Context()))
		awaitChange(t, c, func() bool { return l.count("/nodes?limit") > 1 })
	})

	t.Run("it outlives the API server", func(t *testing.T) {
		c, _ := start(t)
		p.KillAPIServer()
		awaitChange(t, c, func() bool { return c.Err() != nil })
		require.NoError(t, p.Reset(t.Context()))
		awaitChange(t, c, func() bool { return c.Err() == nil })
		assert.Nil(t, cachedNode(c, "n1"))
	})
}
