package nodes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func TestWhatNeedsAPersonIsShownBeforeItsNodesTurn(t *testing.T) {
	last := []string{"n2"}
	for name, c := range map[string]struct {
		arrange func(*scene)
		shown   []status.Reason
	}{
		"a bare pod":       {func(s *scene) { s.Pod("debug", "n2") }, []status.Reason{status.ApprovalRequired}},
		"a protected pod":  {func(s *scene) { s.App("held", last, protectedPod) }, []status.Reason{status.DoNotDisrupt}},
		"a protected node": {func(s *scene) { s.edit("n2", st.NodeAnnotations(mark.DoNotDisrupt+"=true")) }, []status.Reason{status.DoNotDisrupt}},
		"a PDB with no room": {func(s *scene) {
			s.StatefulSet("db", last)
			s.PDB("db", "app=db", st.MinAvailable("1"))
		}, []status.Reason{status.PDBBlocked}},
		"two PDBs": {func(s *scene) {
			s.App("web", last)
			s.PDB("one", "app=web", st.MaxUnavailable("1"))
			s.PDB("two", "app=web", st.MaxUnavailable("1"))
		}, []status.Reason{status.PDBConflict}},
		"a job that ends by itself": {func(s *scene) { s.Job("export", last, batchv1.JobSpec{}, protectedPod) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 3)
			c.arrange(s)
			r := s.open("r", replaceSpec("budget: {maxDisrupted: 1}"))

			early := s.facts().Admit(r).Blockers

			assert.Equal(t, []string{"n0"}, heldNodes(r))
			var reasons []status.Reason
			for _, b := range early {
				reasons = append(reasons, b.Reason)
				atItsTurn := s.facts().newTrial(r).assess(s.Cluster.Node("n2"), nil).blockers
				assert.Equal(t, atItsTurn, []status.Blocker{b}, "so it keeps its ID")
				r.Consents = append(r.Consents, b.Consent)
			}
			assert.Equal(t, c.shown, reasons)
			assert.Empty(t, s.facts().Admit(r).Blockers, "once it is approved")
		})
	}
}

func TestEarlyApprovalsComeBeforeWhatCannotBeApprovedInBulk(t *testing.T) {
	s := newScene(t, 3)
	s.App("held", []string{"n1"}, protectedPod)
	s.Pod("debug", "n2")

	early := s.facts().Admit(s.open("r", replaceSpec("budget: {maxDisrupted: 1}"))).Blockers

	if assert.Len(t, early, 2) {
		assert.Equal(t, status.ApprovalRequired, early[0].Reason)
	}
}
