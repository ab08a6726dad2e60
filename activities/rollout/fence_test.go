package rollout_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/lab/steptest"
)

func TestARestoreIsReportedBeforeTheFenceIsLifted(t *testing.T) {
	for name, tt := range map[string]struct {
		stage, knownStage ledger.Stage
		freeze            *ledger.Note
		pauses            []status.Reason
	}{
		"after the signal":                        {stage: ledger.Restoring, knownStage: ledger.Active},
		"once fenceFor has run out":               {stage: ledger.Active, knownStage: ledger.Active},
		"in a call that an earlier release began": {stage: ledger.Active},
		"under a freeze": {
			stage: ledger.Restoring, knownStage: ledger.Active, freeze: &ledger.Note{}, pauses: []status.Reason{status.Frozen},
		},
	} {
		t.Run(name, func(t *testing.T) {
			fence := func(n *corev1.Node) { nodes.Marking{Fenced: true}.Apply(n, steptest.Key.ID) }
			s := steptest.New(t, steptest.Node("a", fence))
			r := steptest.Rollout(t, spec.EvacuateZone, `{"zone": "`+steptest.Zone+`", "fenceFor": "1h"}`)
			r.Stage, r.Fence = tt.stage, ledger.Fence{Zone: steptest.Zone, Raised: time.Now().Add(-2 * time.Hour)}
			s.Store(r)
			s.Change(func(l *ledger.Ledger, _ *ledger.Rollout) { l.Freeze = tt.freeze })

			first := admit(t, s, call.AdmitRequest{Stage: tt.knownStage})
			assert.Equal(t, ledger.Restoring, first.Queue.Stage)
			assert.False(t, first.Queue.Fenced)
			var pauses []status.Reason
			for _, b := range first.Blockers {
				pauses = append(pauses, b.Reason)
			}
			assert.Equal(t, tt.pauses, pauses)
			assert.True(t, mark.HasAllOfFence(s.StoredNode("a"), r.ID), "the fence stands until the workflow has heard")

			admit(t, s, call.AdmitRequest{Stage: first.Queue.Stage, Memo: first.Memo})
			assert.False(t, mark.HasAnyOfFence(s.StoredNode("a"), r.ID))
		})
	}
}

func TestACleanupOfAFencedZoneIsReportedBeforeItsUndoingIsJudged(t *testing.T) {
	s := steptest.New(t, steptest.Node("a"))
	r := steptest.Rollout(t, spec.EvacuateZone, `{"zone": "`+steptest.Zone+`"}`)
	r.Stage, r.Fence = ledger.Aborting, ledger.Fence{Zone: steptest.Zone, Raised: time.Now()}
	s.Store(r)

	first := admit(t, s, call.AdmitRequest{Stage: ledger.Active})
	assert.Equal(t, ledger.Aborting, first.Queue.Stage)
	assert.False(t, first.Done)

	second := admit(t, s, call.AdmitRequest{Stage: first.Queue.Stage, Memo: first.Memo})
	assert.True(t, second.Done)
}
