package nodes

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
)

// admit takes a turn as the step of that name does, and writes the marks that it asks for.
func (s *scene) admit(r *ledger.Rollout) Admission {
	admission := s.facts().Admit(r)
	for _, m := range admission.Marks {
		s.edit(m.Node, func(n *corev1.Node) { m.Apply(n, r.ID) })
	}
	return admission
}

// finish ends the machines of a rollout's holds.
func (s *scene) finish(r *ledger.Rollout) {
	for len(r.Holds) > 0 {
		s.leave(r.Holds[0].Node)
		r.Release(r.Holds[0], s.now)
	}
}

func TestATargetThatLosesAMarkGetsItBackAndIsStillToDo(t *testing.T) {
	key := mark.TargetKey("r")
	for name, strip := range map[string]func(*corev1.Node){
		"label":      func(n *corev1.Node) { delete(n.Labels, key) },
		"annotation": func(n *corev1.Node) { delete(n.Annotations, key) },
		"taint":      func(n *corev1.Node) { n.Spec.Taints = nil },
		"all three":  func(n *corev1.Node) { mark.Untarget(n, "r") },
	} {
		s := newScene(t, 3)
		r := s.open("r", replaceSpec(""))
		s.admit(r)
		s.edit("n2", strip)
		r.Paused = &ledger.Note{}

		assert.Equal(t, 2, s.admit(r).Pending, name)
		assert.True(t, mark.HasAllOfTarget(s.Cluster.Node("n2"), key), name)
	}
}

func TestAMarkThatIsCopiedToAnotherNodeDoesNotMakeItATarget(t *testing.T) {
	s := newScene(t, 3)
	r := s.open("r", replaceSpec("nodes: [n0]"))
	s.admit(r)
	s.edit("n1", func(n *corev1.Node) { mark.Target(n, r.ID) })

	assert.Zero(t, s.admit(r).Pending)
	assert.False(t, mark.Targeted(s.Cluster.Node("n1")))
}

func TestATargetWhoseNodeIsDeletedIsNotDoneWhileItsMachineRuns(t *testing.T) {
	for name, tt := range map[string]struct {
		then  func(*scene, *ledger.Rollout)
		holds []string
		tally ledger.Tally
	}{
		"it registers again": {func(s *scene, _ *ledger.Rollout) { s.Node("n1", "b") }, []string{"n1"}, ledger.Tally{Total: 2, Done: 1}},
		"it is terminated":   {func(s *scene, _ *ledger.Rollout) { s.leave("n1") }, nil, ledger.Tally{Total: 2, Done: 2}},
		"it is skipped": {
			func(_ *scene, r *ledger.Rollout) { r.SkipMachine(ledger.Machine{Pool: web, ID: "n1"}) }, nil, ledger.Tally{Total: 2, Done: 1, Skipped: 1},
		},
	} {
		s := newScene(t, 3)
		r := s.open("r", replaceSpec("nodes: [n0, n1]"))
		s.admit(r)
		s.finish(r)
		s.Cluster.Delete(s.Cluster.Node("n1"))

		admission := s.admit(r)
		assert.Equal(t, 1, admission.Pending, name)
		assert.Contains(t, requireOne(t, admission.Blockers, status.TerminationStalled).Objects, "instance/n1", name)

		tt.then(s, r)
		assert.Zero(t, s.admit(r).Pending, name)
		assert.Equal(t, tt.holds, heldNodes(r), name)
		assert.Equal(t, tt.tally, r.Tally, name)
	}
}

func TestAHoldFollowsItsMachineToTheNodeThatItRegistersAgain(t *testing.T) {
	s := newScene(t, 3)
	r := s.open("r", replaceSpec("nodes: [n0]"))
	s.admit(r)
	again := s.Cluster.Node("n0")
	s.edit("n0", func(n *corev1.Node) { n.UID = again.UID + "-again" })

	s.admit(r)

	require.Len(t, r.Holds, 1)
	assert.NotNil(t, s.facts().Held(r.Holds[0]))
}

func TestTheResultWarnsOnlyOfNodesThatDriftedMeanwhile(t *testing.T) {
	for drift, want := range map[string][]string{
		"":              nil,
		"a newer image": {"1 node drifted while the rollout ran, or joined too late to be selected, such as new (a newer image); start the rollout again to replace what has drifted"},
	} {
		s := newScene(t, 3) // n1 and n2 have drifted from the start, and are not selected.
		r := s.open("r", replaceSpec("nodes: [n0]"))
		assert.Empty(t, s.admit(r).Warnings)
		s.finish(r)
		s.join("new", "a", drift)
		s.pool.Machines[2].Created = s.now.Add(time.Minute)

		assert.Equal(t, want, s.admit(r).Warnings)
	}
}

// crowd fills the ledger with another rollout's holds.
func (s *scene) crowd() {
	other := &ledger.Rollout{Key: ledger.Key{ID: "other"}, Stage: ledger.Active}
	for i := range maxHolds {
		other.Add(&ledger.Hold{Node: fmt.Sprint("elsewhere-", i), Revoked: ledger.Skipped})
	}
	s.ledger.Rollouts = append(s.ledger.Rollouts, other)
}

func TestARolloutSaysSoWhenOthersUseAllTheHolds(t *testing.T) {
	s := newScene(t, 3)
	r := s.open("r", replaceSpec(""))
	s.crowd()

	b := requireOne(t, s.admit(r).Blockers, status.BudgetExhausted)

	assert.Equal(t, "other rollouts have 500 nodes in flight, and a cluster may have 500", b.Message)
	assert.Empty(t, r.Holds)
}

func TestAnotherRolloutsReplacementIsATargetThatWaitsForItsHold(t *testing.T) {
	for _, selection := range []string{"", "select: All", "nodes: [new]"} {
		s := newScene(t, 1)
		first := s.open("first", replaceSpec(""))
		s.replacing(first, "n0")
		s.pool.Machines[0].Drift, s.pool.Machines[1].Drift = "", "the template was reverted"
		second := s.open("second", replaceSpec(selection))

		var waits []string
		for _, b := range s.admit(second).Blockers {
			waits = append(waits, b.Node+": "+b.Message, b.Remedies[0].Text)
		}
		assert.Contains(t, waits, "new: the rollout first has launched the node to take the pods of n0, and has not finished with n0", selection)
		assert.Contains(t, waits, "wait until it has finished with n0; if it is stuck, see tidegate status first; the rollout goes on by itself", selection)
		assert.False(t, mark.Targeted(s.Cluster.Node("new")), "the first rollout still has to move pods there")
		assert.Empty(t, second.Holds, selection)

		s.finish(first)
		s.edit("new", func(n *corev1.Node) { mark.Adopt(n, "r") })
		s.admit(second)
		assert.True(t, mark.Targeted(s.Cluster.Node("new")), selection)
		assert.Equal(t, []string{"new"}, heldNodes(second), selection)
	}
}

func TestAPlanCountsANodeAndAnotherRolloutsReplacementForItOnce(t *testing.T) {
	s := newMoveScene(t, 1)
	s.replacing(s.scene.open("first", replaceSpec("")), "n0")

	assert.Equal(t, 1, s.build(replaceSpec("select: All")).Launches)
	assert.Equal(t, 1, s.plan().Launches, "a move")
}

func TestTheResultWarnsOfADriftedMachineThatHadNoNodeAtTheStart(t *testing.T) {
	for age, want := range map[time.Duration][]string{
		time.Minute:    {"1 node drifted while the rollout ran, or joined too late to be selected, such as late (a newer image); start the rollout again to replace what has drifted"},
		24 * time.Hour: nil,
	} {
		s := newScene(t, 2) // n1 has drifted too, and is not selected.
		s.boot("late", "a")
		s.pool.Machines[2].Drift, s.pool.Machines[2].Created = "a newer image", s.now.Add(-age)
		r := s.open("r", replaceSpec("nodes: [n0]\nbudget: {maxDisrupted: 2}"))
		s.admit(r)
		s.finish(r)

		assert.Equal(t, want, s.admit(r).Warnings, "launched %s ago", age)
	}
}
