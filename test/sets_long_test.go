//go:build long

package test_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/engines"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

// enginePatience allows for JVMs that start on a busy machine.
const enginePatience = 12 * time.Minute

func TestRealOpenSearchKeepsEveryDocumentThroughAStallAndARename(t *testing.T) {
	c := newCluster(t, labtest.Options{Patience: enginePatience})
	engine, err := engines.NewOpenSearch("")
	require.NoError(t, err)
	s := c.runSearch(policy.OpenSearch, engine)
	c.Deploy(workload.StatefulSet("data", 2), workload.StatefulSet("data-v2", 0))
	s.load(2)
	s.exclude("theirs")

	r := s.stall("shrink", 1)
	r.send(status.SignalAbort, "")
	r.ends(status.Aborted)
	require.Equal(t, "theirs", s.excluded())
	require.Len(t, c.Pods("data"), 2)
	s.requireEveryDocument()

	// Every member is master-eligible, so this also replaces the whole quorum.
	pods := c.logPods()
	c.scale("rename", "sets: [{name: data, replicas: 0, quorum: true}, {name: data-v2, replicas: 2, quorum: true}]\n"+
		"budget: {maxSurge: 1, maxUnavailable: 0}\ndataService: logs").ends(status.Completed)
	s.requireEveryDocument()
	assert.Equal(t, "theirs", s.excluded())
	assert.Equal(t, podLog{peak: 3, fewestReady: 2, changes: []string{"+data-v2-0", "-data-1", "+data-v2-1", "-data-0"}}, pods())
}

func TestRealSolrKeepsEveryDocumentThroughAScaleDown(t *testing.T) {
	c := newCluster(t, labtest.Options{Patience: enginePatience})
	engine, err := engines.NewSolr(c.Context(), "default")
	require.NoError(t, err)
	s := c.runSearch(policy.Solr, engine)
	c.Deploy(workload.StatefulSet("data", 3, workload.Parallel()))
	s.load(1)

	c.scale("shrink", "sets: [{name: data, replicas: 1}]\ndataService: logs").ends(status.Completed)
	require.Len(t, c.Pods("data"), 1)
	s.requireEveryDocument()
}
