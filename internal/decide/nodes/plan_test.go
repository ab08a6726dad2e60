package nodes

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func plannedNodes(p *Plan) []string {
	var names []string
	for _, n := range p.Nodes {
		names = append(names, n.Name)
	}
	return names
}

func TestAPlanShowsOrderSurgeDowntimeBlockersAndUnknowns(t *testing.T) {
	s := newScene(t, 6)
	s.Deployment("pg", []string{"n0"})
	s.PDB("pg", "app=pg", snaptest.MinAvailable("1"))
	s.Deployment("web", []string{"n1", "n2"})
	s.Deployment("lone", []string{"n3"}, func(p *corev1.Pod) { p.Spec.SchedulerName = "other" })
	before := s.ledger.Clone()

	p := s.build(replaceSpec("budget: {maxDisrupted: 2, maxSurge: 3}"))

	assert.Equal(t, []string{"n1", "n2", "n3", "n4", "n5", "n0"}, plannedNodes(p))
	assert.Equal(t, []int{2, 3, 5, 3}, []int{p.MaxDisrupted, p.PeakSurge, p.Launches, p.PodsMoved})
	assert.Equal(t, []Zone{{"a", 2, 2}, {"b", 2, 2}, {"c", 2, 2}}, p.Zones)
	const why = ", has to stop first, because only a Deployment's successor can be started first"
	assert.Equal(t, []Remark{
		{"replicaset/default/lone", "its only ready pod, lone-0" + why}, {"replicaset/default/pg", "its only ready pod, pg-0" + why},
	}, p.Downtime)
	require.Len(t, p.Blockers, 1)
	assert.Equal(t, status.PDBBlocked, p.Blockers[0].Reason)
	require.Len(t, p.Unknown, 1)
	assert.Equal(t, "pod/default/lone-0", p.Unknown[0].Object)
	assert.Equal(t, before, s.ledger)
}

func TestAPlanNamesABudgetThatAllowsNothing(t *testing.T) {
	s := newScene(t, 3)
	assert.Equal(t, status.SurgeLimit, s.build(replaceSpec("budget: {maxSurge: 0}")).Blockers[0].Reason)

	s.edit("n0", snaptest.Unreachable)
	assert.Empty(t, s.build(replaceSpec("")).Blockers, "a dead target goes first and gives its slot back")
	assert.Equal(t, status.BudgetExhausted, s.build(replaceSpec("nodes: [n1]")).Blockers[0].Reason)
}

func shrinkSpec(to int) string {
	return fmt.Sprintf("kind: ScaleDownNodes\npools: [asg/web]\nto: %d", to)
}

func TestAScaleDownKeepsZonesEvenAndTakesTheCheapestNodes(t *testing.T) {
	s := newScene(t, 9)
	s.Deployment("web", []string{"n0", "n0", "n3", "n6", "n6", "n1", "n4"})

	p := s.build(shrinkSpec(6))

	assert.ElementsMatch(t, []string{"n3", "n7", "n2"}, plannedNodes(p))
	assert.Equal(t, []Zone{{"a", 3, 2}, {"b", 3, 2}, {"c", 3, 2}}, p.Zones)
}

func TestAScaleDownPassesOverNodesThatCannotBeEmptied(t *testing.T) {
	s := newScene(t, 4)
	s.Deployment("pinned", []string{"n0"}, snaptest.Annotations("karpenter.sh/do-not-disrupt=true"))
	s.Deployment("web", []string{"n3", "n3", "n2", "n2"})
	s.StatefulSet("db", []string{"n1"}, s.Volumes(corev1.LabelTopologyZone))

	p := s.build(shrinkSpec(2))

	assert.ElementsMatch(t, []string{"n3", "n2"}, plannedNodes(p))
	assert.Empty(t, p.Blockers)
}

func TestAScaleDownThatWouldNotFitGivesTheSmallestSizeThatDoes(t *testing.T) {
	s := newScene(t, 9)
	s.Deployment("web", []string{"n0", "n1", "n2", "n3", "n4", "n5", "n6", "n7", "n8"}, snaptest.Requests("cpu=2"))

	assert.Contains(t, s.build(shrinkSpec(3)).Blockers[0].Message, "the pods would not fit on 3 nodes, and the smallest size that fits is 5")
	assert.Empty(t, s.build(shrinkSpec(5)).Blockers)

	r := s.open("r", shrinkSpec(3))
	requireOne(t, s.facts().Admit(r).Blockers, status.PodsUnschedulable)
	assert.Empty(t, r.Holds)
}

func TestAScaleDownBelowTheMinimumIsSaidInThePlan(t *testing.T) {
	s := newScene(t, 6)
	s.pool.Floor.Room, s.pool.Floor.Limit = 2, "minimum size 4"

	p := s.build(shrinkSpec(3))

	require.Len(t, p.Blockers, 1)
	assert.Equal(t, "asg/web would fall below its minimum (minimum size 4), which tidegate does not change", p.Blockers[0].Message)
}

// largeScene has 30 pods on each node, and a PDB for every 30.
func largeScene(b *testing.B, nodes int) *scene {
	s := newScene(b, nodes)
	for app := range nodes {
		on := make([]string, 30)
		for i := range on {
			on[i] = fmt.Sprint("n", (app+i*7)%nodes)
		}
		name := fmt.Sprint("app", app)
		s.Deployment(name, on, snaptest.Requests("cpu=100m,memory=256Mi"))
		s.PDB(name, "app="+name, snaptest.MaxUnavailable("10%"))
	}
	s.pool = s.pool.Indexed()
	return s
}

func BenchmarkBuild(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint(nodes), func(b *testing.B) {
			s := largeScene(b, nodes)
			for b.Loop() {
				require.Len(b, s.build(replaceSpec("")).Nodes, nodes)
			}
		})
	}
}

func TestAScaleDownDoesNotEndBelowItsGoalWhenOthersRemoveNodes(t *testing.T) {
	s := newScene(t, 6)
	r := s.open("r", shrinkSpec(4)+"\nbudget: {maxDisrupted: 2}")
	s.facts().Admit(r)
	require.Equal(t, []string{"n0", "n1"}, heldNodes(r))

	s.leave("n5")
	s.facts().Admit(r)
	assert.Equal(t, []ledger.Outcome{ledger.Done, ledger.Requeued}, []ledger.Outcome{r.Holds[0].Outcome(), r.Holds[1].Outcome()})

	r.Release(r.Holds[1], s.now)
	s.facts().Admit(r)
	assert.Equal(t, []string{"n0"}, heldNodes(r))

	s.leave("n0")
	r.Release(r.Holds[0], s.now)
	assert.Equal(t, []Marking{{Node: "n1"}}, s.facts().Admit(r).Marks)
}
