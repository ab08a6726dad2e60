package nodes

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func TestMain(m *testing.M) {
	// These are defaults: flags on the command line are parsed later, and win.
	_, _, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "300"), flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// run plays the steps of holds in a random order, and counts for itself what the planner must limit.
type run struct {
	*scene
	t *rapid.T
	// size is the number of places for a node, which no replacement changes.
	size, launched int
	// policyLimit is the policy's maxDisrupted.
	policyLimit int
	// refills maps a hold to the member that the pool has launched for it.
	refills map[*ledger.Hold]string
}

func TestRandomRolloutsPassNoLimitAndNeverStopUnexplained(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 12).Draw(t, "nodes")
		w := &run{scene: newScene(t, size), t: t, size: size, policyLimit: size, refills: map[*ledger.Hold]string{}}
		if rapid.Bool().Draw(t, "policy") {
			w.policyLimit = rapid.IntRange(0, 3).Draw(t, "policy limit")
			w.setPolicy(fmt.Sprintf("budgets: [{name: all, maxDisrupted: %d}]", w.policyLimit))
		}
		for i := range rapid.IntRange(1, 3).Draw(t, "rollouts") {
			w.open(fmt.Sprint("r", i), replaceSpec(fmt.Sprintf("strategy: %s\nbudget: {maxDisrupted: %s, maxSurge: %d, maxZones: %d}",
				rapid.SampledFrom([]string{"ReplaceThenTerminate", "TerminateOnly"}).Draw(t, "strategy"),
				rapid.SampledFrom([]string{"1", "2", "4", "10%", "50%"}).Draw(t, "maxDisrupted"),
				rapid.IntRange(0, 4).Draw(t, "maxSurge"), rapid.IntRange(1, 3).Draw(t, "maxZones"))))
		}

		for range rapid.IntRange(0, 60).Draw(t, "events") {
			if moves := w.moves(); rapid.IntRange(0, 5).Draw(t, "event") > 0 {
				rapid.SampledFrom(moves).Draw(t, "move")()
			} else {
				w.mishap()
			}
		}
		for round := 0; w.everyMove(); round++ {
			require.Less(t, round, 500, "the rollouts never come to rest")
		}
		w.requireExplained()
	})
}

// mishap kills a target, or protects it, or lifts that.
func (w *run) mishap() {
	node := w.Cluster.Node(fmt.Sprint("n", rapid.IntRange(0, w.size-1).Draw(w.t, "victim")))
	switch {
	case node == nil:
	case rapid.Bool().Draw(w.t, "dies"):
		w.edit(node.Name, snaptest.Unreachable)
	case mark.Protected(node):
		w.edit(node.Name, snaptest.NodeAnnotations(mark.DoNotDisrupt+"=false"))
	default:
		w.edit(node.Name, snaptest.NodeAnnotations(mark.DoNotDisrupt+"=true"))
	}
}

func (w *run) moves() []func() {
	var moves []func()
	for _, r := range w.ledger.Rollouts {
		moves = append(moves, func() { w.admit(r) })
		for _, h := range r.Holds {
			moves = append(moves, func() { w.step(r, h) })
		}
	}
	return moves
}

// everyMove makes each possible move once, and reports whether anything changed.
func (w *run) everyMove() bool {
	before, machines := w.ledger.Clone(), slices.Clone(w.pool.Machines)
	nodes := w.Cluster.Nodes()
	for _, move := range w.moves() {
		move()
	}
	return fmt.Sprint(digestOf(before)) != fmt.Sprint(digestOf(w.ledger)) || !slices.Equal(machines, w.pool.Machines) || !slices.Equal(nodes, w.Cluster.Nodes())
}

func digestOf(l *ledger.Ledger) (parts []string) {
	for _, r := range l.Rollouts {
		parts = append(parts, fmt.Sprint(r.LastHold, r.Queued.IsZero()))
		for _, h := range r.Holds {
			parts = append(parts, fmt.Sprint(*h))
		}
	}
	return parts
}

func (w *run) admit(r *ledger.Rollout) {
	w.now = w.now.Add(time.Second)
	before := w.surge()
	w.facts().Admit(r)
	if w.surge() > before {
		require.LessOrEqual(w.t, w.surge(), r.Spec.Budget.MaxSurge.Of(w.size), "surge")
	}
	held, inZones := map[string]bool{}, map[string]bool{}
	for o, h := range w.ledger.Holds {
		if h.Revoked == "" {
			require.False(w.t, held[h.Node], "%s is held twice", h.Node)
			if held[h.Node] = true; o == r {
				inZones[h.Zone] = true
			}
		}
	}
	require.LessOrEqual(w.t, len(inZones), r.Spec.Budget.MaxZones, "zones in flight")
}

func (w *run) surge() (n int) {
	for _, h := range w.ledger.Holds {
		if h.Route == ledger.Replace && h.Replacement.Pool != "" {
			n++
		}
	}
	return n
}

// disrupted counts the original nodes that are dead, or are between cordon and release.
func (w *run) disrupted() (n, slots int) {
	out := map[string]bool{}
	for _, h := range w.ledger.Holds {
		if h.Slot > 0 {
			out[h.Node] = true
			slots++
		}
	}
	for _, node := range w.Cluster.Nodes() {
		if node.Name[0] == 'n' && !snapshot.NodeReady(node) {
			out[node.Name] = true
		}
	}
	return len(out), slots
}

// launch adds a member that has not joined yet.
func (w *run) launch(zone string) string {
	w.launched++
	name := fmt.Sprint("s", w.launched)
	w.pool.Machines = append(w.pool.Machines, pool.Machine{
		ID: name, ProviderID: "aws:///" + zone + "/i-" + name, Zone: zone, Phase: pool.Starting, Created: w.now,
	})
	return name
}

func (w *run) step(r *ledger.Rollout, h *ledger.Hold) {
	w.now = w.now.Add(time.Second)
	switch {
	case r.Hold(h.ID) == nil:
	case h.Revoked != "":
		w.leave(h.Replacement.ID)
		r.Release(h, w.now)
	case h.Surges() && h.Replacement.ID == "":
		h.State, h.Replacement.ID = ledger.Launched, w.launch(h.ReplacementZone)
	case h.Replacement.ID != "" && w.Cluster.Node(h.Replacement.ID) == nil:
		w.Node(h.Replacement.ID, h.ReplacementZone)
	case !h.HasSlot():
		w.cordon(r, h)
	case h.State == ledger.Cordoned:
		h.State = ledger.Committed
		w.leave(h.Node)
	case h.Replacement.ID == "" && w.refills[h] == "":
		w.refills[h] = w.launch(h.ReplacementZone)
	case h.Replacement.ID == "":
		h.Replacement.ID = w.refills[h]
	default:
		r.Release(h, w.now)
	}
}

func (w *run) cordon(r *ledger.Rollout, h *ledger.Hold) {
	switch verdict := w.facts().Gate(r, h); {
	case verdict.Queued && h.Queued.IsZero():
		h.Queued = w.now
	case !verdict.Queued && len(verdict.Blockers) > 0:
		h.Queued = time.Time{}
	case !verdict.Queued:
		before, _ := w.disrupted()
		w.ledger.GrantSlot(h)
		w.edit(h.Node, func(n *corev1.Node) { mark.Cordon(n, mark.Owner{Rollout: r.ID, Hold: h.ID}, w.now) })
		after, slots := w.disrupted()
		limit := min(r.Spec.Budget.MaxDisrupted.Of(w.size), w.policyLimit)
		require.LessOrEqual(w.t, slots, limit, "nodes worked on")
		require.True(w.t, after == before || after <= limit, "a cordon took the disrupted nodes to %d, past %d", after, limit)
	}
}

// requireExplained checks that whatever has not finished has a pause, and one with a real cause.
func (w *run) requireExplained() {
	cause := w.policyLimit == 0 || slices.ContainsFunc(w.Cluster.Nodes(), mark.Protected) ||
		slices.ContainsFunc(w.ledger.Rollouts, func(r *ledger.Rollout) bool { return r.Spec.Budget.MaxSurge.Of(w.size) == 0 })
	for _, r := range w.ledger.Rollouts {
		admission := w.facts().Admit(r)
		for _, h := range r.Holds {
			blockers := w.facts().Gate(r, h).Blockers
			require.NotEmpty(w.t, blockers, "the hold on %s rests with no blocker", h.Node)
			admission.Blockers = append(admission.Blockers, blockers...)
		}
		if admission.Pending+len(r.Holds) > 0 {
			require.NotEmpty(w.t, admission.Blockers, "%s rests with no pause", r.ID)
			require.True(w.t, cause, "%s rests though nothing stands in its way: %v", r.ID, admission.Blockers)
		}
	}
}
