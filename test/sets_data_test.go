package test_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/provider/dataservice"
	"github.com/tidegate/tidegate/lab/engines"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

const excludeKey = "cluster.routing.allocation.exclude._name"

// search is an engine whose members are the pods of the namespace default, and the data service logs.
type search struct {
	engines.Engine
	c       *cluster
	service policy.DataService
	index   engines.Index
}

func (c *cluster) runSearch(kind policy.Engine, engine engines.Engine) *search {
	c.t.Helper()
	ctx, stop := context.WithCancel(c.t.Context())
	var following sync.WaitGroup
	following.Go(func() { assert.NoError(c.t, engines.Follow(ctx, engine, c.Kube, "default", workload.AppLabel)) })
	c.t.Cleanup(func() {
		stop()
		following.Wait()
		engine.Close()
	})
	s := &search{Engine: engine, c: c, service: policy.DataService{Type: kind, URL: engine.URL()}}
	s.enterInPolicy()
	return s
}

func (s *search) enterInPolicy() {
	s.c.t.Helper()
	s.c.setPolicy(fmt.Sprintf("dataServices: [{name: logs, type: %s, url: %q}]", s.service.Type, s.service.URL))
}

func (c *cluster) runStandIn(masters engines.Masters) (*search, *engines.StandIn) {
	c.t.Helper()
	engine, err := engines.NewStandIn(masters, 200*time.Millisecond)
	require.NoError(c.t, err)
	return c.runSearch(policy.OpenSearch, engine), engine
}

// load waits until every pod has joined, and fills an index whose shards have so many copies.
func (s *search) load(copies int) {
	s.c.t.Helper()
	service, err := dataservice.Open(s.c.Context(), nil, s.service)
	require.NoError(s.c.t, err)
	for pod := range strings.FieldsSeq(s.c.Kubectl("get", "pods", "-o", "jsonpath={.items[*].metadata.name}").OK()) {
		s.c.Eventually(func(t *assert.CollectT) {
			joined, err := service.Joined(s.c.t.Context(), data.Member{Namespace: "default", Pod: pod})
			assert.True(t, joined, "%s has not joined: %v", pod, err)
		})
	}
	s.index = engines.Index{Name: "logs", Shards: 3, Copies: copies, Documents: 300}
	require.NoError(s.c.t, s.Load(s.c.Context(), s.index))
}

func (s *search) requireEveryDocument() {
	s.c.t.Helper()
	s.c.Eventually(func(t *assert.CollectT) {
		count, err := s.Count(s.c.t.Context(), s.index.Name)
		assert.NoError(t, err)
		assert.Equal(t, s.index.Documents, count)
	})
}

// settings calls OpenSearch's settings API, and returns the persistent list of excluded nodes.
func (s *search) settings(method, body string) string {
	s.c.t.Helper()
	request, err := http.NewRequestWithContext(s.c.Context(), method, s.URL()+"/_cluster/settings?flat_settings=true", strings.NewReader(body))
	require.NoError(s.c.t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.c.t, err)
	defer response.Body.Close()
	require.Equal(s.c.t, http.StatusOK, response.StatusCode)
	var reply struct{ Persistent map[string]string }
	require.NoError(s.c.t, json.NewDecoder(response.Body).Decode(&reply))
	return reply.Persistent[excludeKey]
}

func (s *search) excluded() string { return s.settings(http.MethodGet, "") }

func (s *search) exclude(names string) {
	s.settings(http.MethodPut, fmt.Sprintf(`{"persistent": {%q: %q}}`, excludeKey, names))
}

// stall starts a scale-down of the set data to fewer members than its shards have copies.
func (s *search) stall(id string, to int) *rollout {
	s.c.t.Helper()
	r := s.c.scale(id, "sets: [{name: data, replicas: %d}]\ndataService: logs\npauseAfter: 2s", to)
	r.until("a stall in the engine's words", func(s status.Status) bool {
		return s.Phase == status.Paused && strings.Contains(pauseOf(s, status.DataMigrationStalled).Message, "already allocated to this node")
	})
	return r
}

func (c *cluster) requireEmptyLedger() {
	c.t.Helper()
	c.Eventually(func(t *assert.CollectT) {
		assert.NotContains(t, c.Kubectl("get", "configmap", "-n", "tidegate", "tidegate-ledger", "-o", "jsonpath={.data}").Stdout, "rollouts")
	})
}

func TestASetRolloutThatLosesTheLedgerSaysWhatItMayHaveLeft(t *testing.T) {
	c := newCluster(t, labtest.Options{})
	s, _ := c.runStandIn("master")
	c.Deploy(workload.StatefulSet("master", 1), workload.StatefulSet("data", 2, workload.Parallel()))
	s.load(2)
	r := s.stall("shrink", 1)

	c.Kubectl("delete", "configmap", "-n", "tidegate", "tidegate-ledger").OK()

	assert.Contains(t, r.paused(status.Misconfigured).Remedies[0].Text, "exclusions")
	r.send(status.SignalAbort, "")
	r.ends(status.Aborted)
	assert.Equal(t, 2, c.size("data"))
}

func TestARenameUnderASurgeLimitShedsOneMemberAtATime(t *testing.T) {
	c := newCluster(t, labtest.Options{})
	s, engine := c.runStandIn("master")
	c.Deploy(workload.StatefulSet("master", 1), workload.StatefulSet("nodes", 5, workload.Parallel()), workload.StatefulSet("nodes-2", 0))
	s.load(3)

	const password = "correct-horse-battery"
	var down atomic.Bool
	down.Store(true)
	backend, err := url.Parse(s.URL())
	require.NoError(t, err)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != password {
			w.WriteHeader(http.StatusUnauthorized)
		} else if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			fmt.Fprintf(w, `{"error": {"reason": "no backend for %s at %s"}}`, given, r.Host)
		} else {
			httputil.NewSingleHostReverseProxy(backend).ServeHTTP(w, r)
		}
	}))
	t.Cleanup(front.Close)
	c.setPolicy(fmt.Sprintf("dataServices: [{name: logs, type: OpenSearch, url: %q, secret: logs-admin}]", front.URL))
	const rename = "sets: [{name: master, replicas: 1, quorum: true}, {name: nodes, replicas: 0}, {name: nodes-2, replicas: 3}]\n" +
		"budget: {maxSurge: 1, maxUnavailable: 1}\ndataService: logs"
	var planned []string
	for _, step := range c.planSets(0, rename).Steps {
		planned = append(planned, map[string]string{"Add": "+", "Remove": "-"}[step.Action]+step.Pod)
	}
	pods := c.logPods()

	r := c.scale("rename", rename)
	assert.Contains(t, r.paused(status.Misconfigured).Message, "the data service logs: read Secret logs-admin")
	c.Kubectl("create", "secret", "generic", "logs-admin", "-n", "tidegate", "--from-literal=username=admin", "--from-literal=password="+password).OK()
	assert.Contains(t, r.paused(status.DataMigrationStalled).Message, "unreachable")
	require.Equal(t, 5, c.size("nodes"))
	down.Store(false)

	assert.Equal(t, status.Progress{Total: 8, Done: 8}, r.ends(status.Completed).Progress)
	log := pods()
	assert.Equal(t, []string{"-nodes-4", "-nodes-3", "+nodes-2-0", "-nodes-2", "+nodes-2-1", "-nodes-1", "+nodes-2-2", "-nodes-0"}, log.changes)
	assert.Equal(t, planned, log.changes)
	assert.Zero(t, engine.Lost(), "shard copies on members that were stopped")
	s.requireEveryDocument()
	assert.Empty(t, s.excluded())

	written, err := os.ReadFile(c.Workers[0].Log())
	require.NoError(t, err)
	for events := c.Temporal.GetWorkflowHistory(c.Context(), r.id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(t, err)
		raw, err := event.Marshal()
		require.NoError(t, err)
		written = append(written, raw...)
	}
	require.Contains(t, string(written), "no backend for", "the engine's words are in what is searched")
	for _, secret := range []string{password, base64.StdEncoding.EncodeToString([]byte("admin:" + password)), front.Listener.Addr().String()} {
		assert.False(t, strings.Contains(string(written), secret), "%s is in the history or the log", secret)
	}
}

func TestHoweverAStalledMigrationEndsOnlyOurExclusionsAreCleared(t *testing.T) {
	c := newCluster(t, labtest.Options{})
	s, engine := c.runStandIn("")
	c.Deploy(workload.StatefulSet("data", 4, workload.Parallel()))
	s.load(3)
	s.exclude("theirs")

	for _, end := range []func(*rollout){
		func(r *rollout) {
			r.send(status.SignalAbort, "")
			assert.Equal(t, status.Progress{Total: 2, Done: 1}, r.ends(status.Aborted).Progress)
		},
		func(r *rollout) {
			c.setPolicy("")
			r.paused(status.Misconfigured)
			r.send(status.SignalAbort, "")
			r.approve(r.until("an offer to give up", func(s status.Status) bool { return len(pauseOf(s, status.Misconfigured).Remedies) == 2 }).Pauses[0])
			r.ends(status.Aborted)
			require.Equal(t, "theirs,data-2", s.excluded(), "what a person has chosen to leave")
			s.exclude("theirs")
			s.enterInPolicy()
		},
		func(r *rollout) { require.NoError(t, c.Temporal.TerminateWorkflow(c.Context(), r.id, "", "test")) },
		func(r *rollout) {
			c.Workers[0].Kill()
			assert.Contains(t, c.Tidegate("cleanup", r.id).OK(), "undo our changes for data-2 in the data service logs")
		},
	} {
		r := s.stall("shrink", 2)
		require.Equal(t, "theirs,data-2", s.excluded())
		end(r)
		c.requireEmptyLedger()
		require.Equal(t, "theirs", s.excluded())
		require.Equal(t, 3, c.size("data"), "the finished step stays")
	}
	assert.Zero(t, engine.Lost())
	s.requireEveryDocument()
}

func TestAScaleDownOutlivesItsWorker(t *testing.T) {
	c := newCluster(t, labtest.Options{})
	s, engine := c.runStandIn("")
	c.Deploy(workload.StatefulSet("data", 3, workload.Parallel()))
	s.load(1)

	r := c.scale("shrink", "sets: [{name: data, replicas: 1}]\ndataService: logs")
	c.Eventually(func(t *assert.CollectT) { assert.Less(t, c.size("data"), 3) })
	c.Workers[0].Kill()
	c.StartWorker()

	r.ends(status.Completed)
	assert.EqualValues(t, 3, c.statefulSet("data").Generation, "one write for each member")
	assert.Zero(t, engine.Lost())
	assert.Empty(t, s.excluded())
}
