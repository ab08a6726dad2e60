package dataservice_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/lab/engines"
)

const excludeKey = "cluster.routing.allocation.exclude._name"

func standIn(t *testing.T, masters engines.Masters) *engines.StandIn {
	engine, err := engines.NewStandIn(masters, 20*time.Millisecond)
	require.NoError(t, err)
	return engine
}

func TestStandInKeepsTheContract(t *testing.T) {
	engine := standIn(t, "")
	testOpenSearch(t, engine)
	assert.Equal(t, 1, engine.Lost(), "only the member that was stopped on purpose held a shard")
}

func testOpenSearch(t *testing.T, engine engines.Engine) {
	b := newBench(t, policy.OpenSearch, engine, "data-0", "data-1", "data-2")
	wide := engines.Index{Name: "wide", Shards: 1, Copies: 3, Documents: 50}
	testContract(t, b, obstacle{
		raise: func(t *testing.T) { require.NoError(t, b.Load(t.Context(), wide)) },
		lift:  func(t *testing.T) { b.join(t, "data-3") },
		words: "a copy of this shard is already allocated to this node",
	})
	b.requireDocuments(t, wide)
	assert.Equal(t, [2]string{"null", "null"}, b.exclusions(t))
	assert.Empty(t, b.nonVoters(t))

	// From here on, data-3 cannot be emptied.
	for _, c := range []struct {
		name                  string
		before, during, after [2]string // persistent and transient, as JSON
	}{
		{"others' names and wildcards are kept", [2]string{`"old-*, x"`, "null"}, [2]string{`"old-*,x,data-3"`, "null"}, [2]string{`"old-*,x"`, "null"}},
		{"someone else's exclusion of the member is kept", [2]string{`"data-3"`, "null"}, [2]string{`"data-3"`, "null"}, [2]string{`"data-3"`, "null"}},
		{"a wildcard over the member is kept", [2]string{`"*-3"`, "null"}, [2]string{`"*-3,data-3"`, "null"}, [2]string{`"*-3"`, "null"}},
		{"a transient list is the one to change", [2]string{`"data-3"`, `"x"`}, [2]string{`"data-3"`, `"x,data-3"`}, [2]string{`"data-3"`, `"x"`}},
		{"an empty transient list goes on hiding the other", [2]string{`"x"`, `""`}, [2]string{`"x"`, `"data-3"`}, [2]string{`"x"`, `""`}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var j journal
			b.setExclusions(t, c.before)
			b.until(t, move("data-3", "data-0"), &j, func(p data.Progress) bool { return stalled(p) && strings.Contains(p.Why, "a copy of this shard") })
			assert.Equal(t, c.during, b.exclusions(t))
			b.release(t, &j)
			assert.Equal(t, c.after, b.exclusions(t))
		})
	}
	b.setExclusions(t, [2]string{"null", "null"})

	t.Run("others' voting exclusions survive a lost reply", func(t *testing.T) {
		b.join(t, "data-2")
		b.call(t, http.MethodPost, "/_cluster/voting_config_exclusions?node_names=theirs", "", nil)
		b.call(t, http.MethodPost, "/_cluster/voting_config_exclusions?node_ids=unnamed", "", nil)
		var j journal
		b.until(t, move("data-2", "data-0"), &j, empty)
		assert.ElementsMatch(t, []string{"theirs", "unnamed", "data-2"}, b.nonVoters(t))

		err := open(t, policy.OpenSearch, loseReply(t, b.URL(), http.MethodDelete)).Release(t.Context(), j, j.record)
		require.ErrorIs(t, err, data.ErrUnreachable)
		assert.Empty(t, b.nonVoters(t))
		b.release(t, &j)
		assert.ElementsMatch(t, []string{"theirs", "unnamed"}, b.nonVoters(t))
	})
}

func TestExclusionIsOursAfterALostReply(t *testing.T) {
	b := newBench(t, policy.Elasticsearch, standIn(t, "master"), "master-0", "data-0", "data-1")
	var j journal
	_, err := open(t, policy.Elasticsearch, loseReply(t, b.URL(), http.MethodPut)).Empty(t.Context(), move("data-1"), j.record)
	require.ErrorIs(t, err, data.ErrUnreachable)
	b.until(t, move("data-1"), &j, empty)
	assert.Equal(t, journal{{Kind: data.PersistentExclusion, Name: "data-1"}}, j, "a data node has no vote to lose")

	b.setExclusions(t, [2]string{`"data-1,later"`, `"hides"`})
	b.until(t, move("data-1"), &j, empty)
	assert.Equal(t, [2]string{`"data-1,later"`, `"hides,data-1"`}, b.exclusions(t))
	b.release(t, &j)
	assert.Equal(t, [2]string{`"later"`, `"hides"`}, b.exclusions(t))
}

func TestStandInOutlivesItsElectedMaster(t *testing.T) { testMasters(t, standIn(t, "master")) }

// testMasters replaces the only master, which a real cluster survives only with a voting exclusion.
func testMasters(t *testing.T, engine engines.Engine) {
	b := newBench(t, policy.OpenSearch, engine, "master-0", "data-0")
	index := engines.Index{Name: "logs", Shards: 1, Copies: 1, Documents: 10}
	require.NoError(t, b.Load(t.Context(), index))
	var j journal
	removal := move("master-0", "data-0")
	progress, err := b.service.Empty(t.Context(), removal, j.record)
	require.NoError(t, err)
	assert.Equal(t, data.Progress{Why: "master-0 is the last node that can be elected master"}, progress)
	assert.Empty(t, b.nonVoters(t))

	b.join(t, "master-1")
	b.until(t, removal, &j, empty)
	b.leave(t, "master-0")
	b.release(t, &j)
	assert.Empty(t, b.nonVoters(t))
	b.requireDocuments(t, index)
}

// loseReply returns the URL of a proxy that passes on every request, but drops the first answer to method.
func loseReply(t *testing.T, target, method string) string {
	address, err := url.Parse(target)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(address)
	var lost atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == method && !lost.Swap(true) {
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// call acts as another administrator of the cluster.
func (b bench) call(t *testing.T, method, path, body string, reply any) {
	request, err := http.NewRequestWithContext(t.Context(), method, b.URL()+path, strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, string(answer))
	if reply != nil {
		require.NoError(t, json.Unmarshal(answer, reply))
	}
}

func (b bench) setExclusions(t *testing.T, lists [2]string) {
	b.call(t, http.MethodPut, "/_cluster/settings", fmt.Sprintf(`{"persistent": {%q: %s}, "transient": {%[1]q: %[3]s}}`, excludeKey, lists[0], lists[1]), nil)
}

func (b bench) exclusions(t *testing.T) [2]string {
	var settings struct{ Persistent, Transient map[string]json.RawMessage }
	b.call(t, http.MethodGet, "/_cluster/settings?flat_settings=true", "", &settings)
	return [2]string{cmp.Or(string(settings.Persistent[excludeKey]), "null"), cmp.Or(string(settings.Transient[excludeKey]), "null")}
}

// nonVoters returns each excluded node's name, or its ID if it has none.
func (b bench) nonVoters(t *testing.T) (keys []string) {
	var state struct {
		Metadata struct {
			Coordination struct {
				Exclusions []map[string]string `json:"voting_config_exclusions"`
			} `json:"cluster_coordination"`
		}
	}
	b.call(t, http.MethodGet, "/_cluster/state/metadata", "", &state)
	for _, e := range state.Metadata.Coordination.Exclusions {
		keys = append(keys, strings.Replace(e["node_name"], "_absent_", e["node_id"], 1))
	}
	return keys
}
