package dataservice_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/api/policy"
)

// These are states that a real Solr is hard to hold in.
func TestSolrMigratesOnlyWhenThatIsSafe(t *testing.T) {
	const (
		leader  = `"node_name": "search-data-1.example.com:80_solr", "state": "active", "leader": "true"`
		failed  = `"status": {"state": "failed"}, "exception": {"msg": "no room"}`
		none    = `"status": {"state": "notfound"}`
		migrate = `{"async":"tidegate-search.data-1","sourceNodes":["search-data-1.example.com:80_solr"],"targetNodes":["data-0.search:80_solr"],"waitForFinalState":true}`
	)
	for _, c := range []struct {
		name, pod, replica, request string
		retry                       bool
		want                        data.Progress
		changes                     []string
	}{
		{"under way", "data-1", leader, `"status": {"state": "running"}`, true, data.Progress{Held: 1, Moving: true}, nil},
		{"failed", "data-1", leader, failed, false, data.Progress{Held: 1, Why: "the migration failed: no room"}, nil},
		{"failed again", "data-1", leader, failed, true, data.Progress{Held: 1, Why: "the migration failed: no room"}, []string{"DELETESTATUS", migrate}},
		{"timed out", "data-1", leader, `"status": {"state": "completed"}`, false, data.Progress{Held: 1,
			Why: "the migration completed but replicas remain: they are new, or their copies did not recover within Solr's time limit"}, nil},
		{"no leader", "data-1", `"node_name": "search-data-1.example.com:80_solr", "state": "down"`, none, true,
			data.Progress{Held: 1, Why: "replica r of c/s has no active leader to be copied from"}, nil},
		{"dead node named after an address", "data-5", `"node_name": "192.0.2.5:8983_solr", "state": "down"`, none, true, data.Progress{Held: 1,
			Why: "replica r of c/s is down, and Solr moves replicas only off a live node; start the pod or delete the replica"}, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			changes := make(chan string, 10)
			url := serve(t, func(w http.ResponseWriter, r *http.Request) {
				switch action := r.URL.Query().Get("action"); action {
				case "REQUESTSTATUS":
					fmt.Fprintf(w, `{%s}`, c.request)
				case "CLUSTERSTATUS":
					fmt.Fprintf(w, `{"cluster": {"live_nodes": ["data-0.search:80_solr", "search-data-1.example.com:80_solr", "data-2.search:80_solr"],
						"collections": {"c": {"shards": {"s": {"replicas": {"r": {%s}}}}}}}}`, c.replica)
				default:
					body, _ := io.ReadAll(r.Body)
					changes <- action + string(body)
				}
			})
			removal := move(c.pod, "data-0", "data-7")
			removal.Retry = c.retry
			progress, err := open(t, policy.Solr, url).Empty(t.Context(), removal, new(journal).record)
			require.NoError(t, err)
			assert.Equal(t, c.want, progress)
			var made []string
			for len(changes) > 0 {
				made = append(made, <-changes)
			}
			assert.Equal(t, c.changes, made)
		})
	}
}
