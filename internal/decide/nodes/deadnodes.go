package nodes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// A zone's outage uses up PDBs, so an evacuation's drain of a dead node often cannot finish. If it kept its slot, the pods
// on the next dead node would stay down although nothing protects them.

// makeWayForMovablePods returns the targets that an evacuation may start on now. While a dead node has a pod that could go,
// the dead nodes that only wait for PDBs are left out, and one of them gives up its hold if the budget is full.
func (ad *admitter) makeWayForMovablePods(targets []*corev1.Node) []*corev1.Node {
	r := ad.rollout
	if !evacuating(r) || !slices.ContainsFunc(targets, notReady) {
		return targets
	}
	board := budget.NewBoard(ad.Facts.Facts)
	for _, node := range targets {
		if snapshot.NodeReady(node) || board.Taken(node.Name) || ad.deadAndHeldByPDBs(node) {
			continue
		}
		t := ad.newTrial(r)
		t.playOthers(nil, true)
		a := t.assess(node, nil)
		if len(a.blockers) > 0 || len(a.jobs) > 0 || !slices.ContainsFunc(a.pods, notTerminating) {
			continue
		}
		if denial := board.Reserve(r, budget.Request{Node: node.Name, Surge: a.surges()}); denial != nil && denial.Own {
			ad.requeueOneHeldByPDBs(denial.Lack)
		}
		return slices.DeleteFunc(slices.Clone(targets), ad.deadAndHeldByPDBs)
	}
	return targets
}

// requeueOneHeldByPDBs gives up one drain of a dead node that only waits for PDBs and has what is lacking, unless a hold is
// being given up already.
func (ad *admitter) requeueOneHeldByPDBs(lack budget.Lack) {
	holds := ad.rollout.Holds
	if slices.ContainsFunc(holds, func(h *ledger.Hold) bool { return h.Revoked != "" }) {
		return
	}
	for _, h := range holds {
		helps := lack == budget.Slots || lack == budget.Surge && h.Surges()
		if node := ad.Held(h); helps && h.Draining() && node != nil && ad.deadAndHeldByPDBs(node) {
			h.Revoke(ledger.Requeued)
			return
		}
	}
}

// deadAndHeldByPDBs reports whether a node is not Ready, has pods left to evict, and a PDB would refuse each of them.
func (ad *admitter) deadAndHeldByPDBs(node *corev1.Node) bool {
	if snapshot.NodeReady(node) {
		return false
	}
	rules := ad.Rules(ad.rollout)
	left := filter(rules.Moving(node, ad.Cluster.PodsOn(node.Name)), notTerminating)
	return len(left) > 0 && !slices.ContainsFunc(left, func(pod *corev1.Pod) bool {
		pdb := rules.PDB(pod)
		return pdb == nil || eviction.Room(pdb) > 0
	})
}

// deadAndNeedsLaunch reports whether an evacuation is draining a dead node whose pods need a node that it could launch.
// Those pods are down, so the launch does not wait for the node's other pods.
func (b *batcher) deadAndNeedsLaunch() bool {
	if !b.Hold.Route.UnderFence() || snapshot.NodeReady(b.Node) {
		return false
	}
	a := b.newTrial(b.Rollout).assess(b.Node, nil)
	return a.surges() && len(a.blockers) == 0
}

// stoppedAndBeyondHelp reports whether an evacuation is draining a machine that is off, and beginning again would change nothing.
// Its pods are down already, and lose nothing by staying Pending.
func (b *batcher) stoppedAndBeyondHelp() bool {
	if !b.Hold.Route.UnderFence() || b.machineOf(b.Node).Phase != pool.Off {
		return false
	}
	a := b.newTrial(b.Rollout).assess(b.Node, nil)
	return !a.surges() && len(a.blockers) == 0
}

func notReady(node *corev1.Node) bool { return !snapshot.NodeReady(node) }

func notTerminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil }
