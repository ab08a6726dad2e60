package render

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

func TestAPlanSaysWhatItsTimeLeavesOut(t *testing.T) {
	shown := func(e nodes.Estimate) string {
		return Screen{}.Text(Plan("web", &nodes.Plan{Spec: decode(t, replaceWeb), Estimate: &e}))
	}
	assert.Contains(t,
		shown(nodes.Estimate{Seconds: 1500, FullGraceSeconds: 2400, BootSeconds: 70, LeavesOut: []nodes.Omission{nodes.OmitsPauses, nodes.OmitsJobs}}),
		"Time: about 25m, with boots of 70s; 40m if pods use their whole grace periods. Not counted: pauses, the wait for jobs to finish\n")
	assert.Contains(t,
		shown(nodes.Estimate{Seconds: 30, FullGraceSeconds: 30, LeavesOut: []nodes.Omission{nodes.OmitsBoot}}),
		"Time: more than 30s. Not counted: boots (no node shows its boot time)\n")
}

func TestAStatusShowsItsEstimatedEnd(t *testing.T) {
	shown := func(end time.Time) string {
		return Screen{}.Text(Screen{}.Status(status.Status{Phase: status.Running, EstimatedEnd: end}, now))
	}
	assert.Contains(t, shown(now.Add(12*time.Minute)), "Estimated end: in 12m, at 2026-01-05T09:12:00Z, if nothing pauses\n")
	assert.Contains(t, shown(now.Add(-time.Minute)), "Estimated end: 1m ago; it is taking longer\n")
	assert.NotContains(t, shown(time.Time{}), "Estimated")
}
