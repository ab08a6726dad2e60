package render_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/operate/render"
)

var keepPage = flag.String("page", "", "write the page of 1,000 nodes to this file, to look at")

func TestAReportOf1000NodesLeavesNoneOutAndKeepsTextInert(t *testing.T) {
	began := time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)
	at := func(seconds int) time.Time { return began.Add(time.Duration(seconds) * time.Second) }
	var j status.Journal
	for i := range 1000 {
		start := i / 50 * 180
		j.Nodes = append(j.Nodes, status.NodeRecord{Name: fmt.Sprint("node-", i), Ended: at(start + 170), Steps: []status.StepRecord{
			{Step: status.Launching, Began: at(start)}, {Step: status.Draining, Began: at(start + 60 + i%20)}, {Step: status.Terminating, Began: at(start + 150)},
		}})
	}
	const hostile = "\"><script>alert(1)</script>\x1b[2J"
	j.Pauses = []status.PauseRecord{{Pause: status.Pause{ID: "p1", Reason: status.PDBBlocked, Since: at(900), Message: hostile}, Ended: at(1200)}}
	report := status.NewReport(status.Status{ID: hostile, Phase: status.Completed, Started: began, Ended: at(3600)}, j)

	printed := render.Screen{}.Text(render.Report(report, at(4000)))
	assert.Contains(t, printed, "and took 1h0m0s")
	assert.Contains(t, printed, "p1 PDBBlocked lasted 5m0s and ended by itself")
	assert.Regexp(t, `node-999 .* done +Launching 1m19s, Draining 1m11s, Terminating 20s`, printed)
	assert.NotContains(t, printed, "\x1b")

	var page strings.Builder
	require.NoError(t, render.ReportHTML(&page, report, at(4000)))
	assert.Equal(t, 1001, strings.Count(page.String(), `class="row"`))
	assert.Contains(t, page.String(), `style="left: 25.00%; width: 8.33%"`)
	assert.NotContains(t, page.String(), "<script")
	assert.NotContains(t, page.String(), "\x1b")
	if *keepPage != "" {
		require.NoError(t, os.WriteFile(*keepPage, []byte(page.String()), 0o644))
	}
}
