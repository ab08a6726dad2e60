//go:build long

package dataservice_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/lab/engines"
)

func TestRealOpenSearchKeepsTheContract(t *testing.T) {
	engine, err := engines.NewOpenSearch("")
	require.NoError(t, err)
	testOpenSearch(t, engine)
}

func TestRealOpenSearchOutlivesItsElectedMaster(t *testing.T) {
	engine, err := engines.NewOpenSearch("master")
	require.NoError(t, err)
	testMasters(t, engine)
}

func TestRealSolrKeepsTheContract(t *testing.T) {
	engine, err := engines.NewSolr(t.Context(), namespace)
	require.NoError(t, err)
	b := newBench(t, policy.Solr, engine, "data-0", "data-1", "data-2")
	testContract(t, b, obstacle{
		raise: func(t *testing.T) { require.NoError(t, engine.SetFull(t.Context(), true)) },
		lift:  func(t *testing.T) { require.NoError(t, engine.SetFull(t.Context(), false)) },
		words: "the migration failed: ",
	})

	t.Run("a lost reply starts no second migration", func(t *testing.T) {
		var j journal
		removal := move("data-1", "data-0")
		_, err := open(t, policy.Solr, loseReply(t, b.URL(), http.MethodPost)+"/solr/").Empty(t.Context(), removal, j.record)
		require.NoError(t, err)
		b.until(t, removal, &j, empty)
		id := j[0].Name
		b.leave(t, "data-1")
		b.release(t, &j)
		b.requireDocuments(t, engines.Index{Name: "logs", Documents: 500})

		var reply struct{ Status struct{ State string } }
		b.call(t, http.MethodGet, "/solr/admin/collections?action=REQUESTSTATUS&requestid="+id, "", &reply)
		assert.Equal(t, "notfound", reply.Status.State)
		// The replicas that have just moved may still be electing their leaders.
		want := data.Progress{Held: 3, Why: "no member that stays is a live Solr node, so the replicas have nowhere to go"}
		b.until(t, move("data-0", "data-1"), &j, func(p data.Progress) bool { return p == want })
		assert.Empty(t, j)
	})
}
