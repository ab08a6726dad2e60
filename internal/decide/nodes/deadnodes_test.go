package nodes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

// deadZone has n2 and n5 dead, each with a pod that its PDB holds. An evacuation with one slot is draining n2.
func deadZone(t *testing.T) (*scene, *ledger.Rollout, *ledger.Hold) {
	s := newScene(t, 6)
	s.Deployment("guarded", []string{"n2", "n5"}, snaptest.Labels("app=guarded"), snaptest.Unready)
	s.PDB("guarded", "app=guarded", snaptest.MinAvailable("1"))
	s.edit("n2", snaptest.Unreachable)
	s.edit("n5", snaptest.Unreachable)
	r := s.open("leave", "kind: EvacuateZone\nzone: c\nbudget: {maxDisrupted: 1}")
	s.admit(r)
	s.admit(r)
	require.Equal(t, []string{"n2"}, heldNodes(r))
	s.ledger.GrantSlot(r.Holds[0])
	return s, r, r.Holds[0]
}

func TestADeadNodeThatOnlyWaitsForPDBsMakesWayOnceForOneWithAPodThatCanGo(t *testing.T) {
	s, r, first := deadZone(t)
	solo := s.Deployment("solo", []string{"n5"}, snaptest.Unready)[0]

	s.admit(r)
	require.Equal(t, ledger.Requeued, first.Revoked)
	r.Release(first, s.now)
	s.admit(r)
	require.Equal(t, []string{"n5"}, heldNodes(r))
	second := r.Holds[0]
	s.ledger.GrantSlot(second)
	assert.Equal(t, []string{solo.Name}, podNames(s.next(r, second).Evict))

	snaptest.Edit(s.Builder, solo, snaptest.Terminating)
	s.admit(r)
	assert.Empty(t, second.Revoked, "the two nodes must not take turns for ever")
	assert.Equal(t, 2, r.Tally.Total)
}

func TestADeadNodeKeepsItsSlotIfGivingItUpWouldGainNothing(t *testing.T) {
	for name, prepare := range map[string]func(*scene){
		"the next node waits for the PDB too": func(*scene) {},
		"it has a pod that can go itself":     func(s *scene) { s.Deployment("solo", []string{"n2", "n5"}, snaptest.Unready) },
		"the next node's pod fits nowhere": func(s *scene) {
			s.Deployment("solo", []string{"n5"}, snaptest.Unready, snaptest.Requests("cpu=64"))
		},
	} {
		s, r, h := deadZone(t)
		prepare(s)

		s.admit(r)

		assert.Empty(t, h.Revoked, name)
	}
}

func TestADeadNodesPodThatHasLostItsRoomGetsALaunchWhileAPDBHoldsAnother(t *testing.T) {
	for request, fitsANewNode := range map[string]bool{"cpu=1": true, "cpu=64": false} {
		s, r, h := deadZone(t)
		s.Deployment("full", []string{"n0", "n1", "n3", "n4"}, snaptest.Requests("cpu=3500m"))
		s.Deployment("solo", []string{"n2"}, snaptest.Unready, snaptest.Requests(request))

		assert.Equal(t, fitsANewNode, s.next(r, h).Stranded, request)
	}
}

// Admission lets such a pod stay Pending, so a drain that gave up for its sake would be begun again for ever.
func TestAPodOfAStoppedMachineThatFitsNowhereIsEvictedUnlessALaunchWouldHelp(t *testing.T) {
	for request, fitsANewNode := range map[string]bool{"cpu=1": true, "cpu=64": false} {
		s := newScene(t, 3)
		s.Deployment("full", []string{"n0", "n1"}, snaptest.Requests("cpu=3500m"))
		s.Deployment("solo", []string{"n2"}, snaptest.Unready, snaptest.Requests(request))
		s.edit("n2", snaptest.Unreachable)
		s.pool.Machines[2].Phase = pool.Off
		r := s.evacuate("")

		batch := s.next(r, s.draining(r, "n2"))

		assert.Equal(t, fitsANewNode, batch.Stranded, request)
		assert.Equal(t, fitsANewNode, len(batch.Evict) == 0, request)
	}
}

func TestADeadNodeKeepsItsSlotIfTheNextOneLacksOnlySurge(t *testing.T) {
	s, r, h := deadZone(t)
	r.Spec.Budget.MaxDisrupted = s.job("kind: EvacuateZone\nzone: c\nbudget: {maxDisrupted: 3}").Spec.Budget.MaxDisrupted
	s.join("n8", "c", "")
	s.edit("n8", snaptest.Unreachable)
	s.Deployment("full", []string{"n0", "n1", "n3", "n4"}, snaptest.Requests("cpu=3500m"))
	s.Deployment("solo", []string{"n5", "n8"}, snaptest.Unready, snaptest.Requests("cpu=3"))

	for range 3 {
		s.admit(r)
	}

	require.Equal(t, []string{"n2", "n8"}, heldNodes(r), "n5 waits for the surge that n8 uses")
	assert.Empty(t, h.Revoked)
}

func TestADeadNodeKeepsItsSlotIfPendingPodsWillTakeTheNextOnesRoom(t *testing.T) {
	s, r, h := deadZone(t)
	s.pool.Ceiling.Room = 0
	s.Deployment("full", []string{"n0", "n1", "n3"}, snaptest.Requests("cpu=3500m"))
	s.Deployment("first", []string{""}, snaptest.Requests("cpu=3"), rejected)
	s.Deployment("solo", []string{"n5"}, snaptest.Unready, snaptest.Requests("cpu=3"))

	s.admit(r)

	assert.Empty(t, h.Revoked)
}
