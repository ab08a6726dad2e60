package statefulsets

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

// world plays everything around Decide: slow controllers and pods, an engine that needs a number of
// members, a cache that trails, and a person who grants more surge when a pause asks for it.
type world struct {
	*scene
	t      *testing.T
	random *rand.Rand
	sets   []worldSet
	// needs is how many other ready members the data of a leaving one needs.
	needs int
	story string
}

// worldSet has pods for the ordinals below existing, of which those below ready are ready.
type worldSet struct {
	*ledger.Set
	pods                      []*corev1.Pod
	replicas, existing, ready int
}

func newWorld(t *testing.T, random *rand.Rand) *world {
	c := randomCensus(random)
	if random.IntN(2) == 0 { // Chance alone seldom renames a quorum.
		c.sets = []count{voting(1+random.IntN(3), 0), voting(0, 1+random.IntN(3))}
	}
	c.surge = c.leastSurge()
	all, _ := c.totals()
	w := &world{scene: newScene(), t: t, random: random, needs: all.target - random.IntN(2)}
	w.r.Spec.Budget = spec.Budget{MaxSurge: spec.Count(c.surge), MaxUnavailable: spec.Count(c.unavailable)}
	w.r.Spec.DataService = "logs"
	var owner ledger.Owner
	if random.IntN(3) == 0 {
		owner = ledger.Owner{Name: "operator", Empties: true}
	}
	w.r.Resize.Sets, w.Readings = make([]ledger.Set, len(c.sets)), make([]Reading, len(c.sets))
	for i, s := range c.sets {
		name := string(rune('p' + i))
		w.r.Resize.Sets[i] = ledger.Set{Set: spec.Set{Name: name, Replicas: s.target, Quorum: s.quorum}, StatefulSet: name, Owner: owner, From: s.size, Size: s.size}
		w.sets = append(w.sets, worldSet{&w.r.Resize.Sets[i], w.b.StatefulSet(name, strings.Split("aaa", "")), s.size, s.size, s.size})
		w.Readings[i].Size = s.size
		w.publish(w.sets[i])
	}
	w.story = fmt.Sprintf("%+v, needs %d, owner %q:", c, w.needs, owner.Name)
	return w
}

func (w *world) publish(s worldSet) {
	snaptest.Edit(w.b, w.Cluster.StatefulSet("default", s.Name), func(set *appsv1.StatefulSet) { *set.Spec.Replicas = int32(s.replicas) })
	for i, pod := range s.pods {
		switch w.Joined[pod.UID] = true; {
		case i >= s.existing:
			w.Cluster.Delete(pod)
		case i >= s.ready:
			snaptest.Edit(w.b, pod, snaptest.Unready)
		default:
			w.Cluster.Put(pod)
		}
	}
}

// count adds up what there is, with no help from the survey.
func (w *world) count(only func(worldSet) bool) (c count) {
	for _, s := range w.sets {
		if only(s) {
			c.add(count{from: s.From, size: s.Size, target: s.Replicas, existing: max(s.existing, s.Size), ready: min(s.ready, s.Size)})
		}
	}
	return c
}

func (w *world) all() count    { return w.count(func(worldSet) bool { return true }) }
func (w *world) voters() count { return w.count(func(s worldSet) bool { return s.Quorum }) }

// beingEmptied reports whether a set's operator still keeps a member that it was told to remove.
func beingEmptied(s worldSet) bool { return s.Owner.Empties && s.replicas > s.Size }

// drift lets one thing happen to one set.
func (w *world) drift() {
	s := &w.sets[w.random.IntN(len(w.sets))]
	switch {
	case beingEmptied(*s) && w.all().ready < w.needs:
	case s.replicas != s.Size:
		s.replicas = s.Size
	case s.existing != s.replicas:
		s.existing, s.ready = s.replicas, min(s.ready, s.replicas)
	default:
		s.ready = min(s.ready+1, s.existing)
	}
	w.publish(*s)
}

// obey does what a decision says, and checks it against the rules.
func (w *world) obey(d Decision) {
	all, voters, s, budget := w.all(), w.voters(), w.sets[d.Set], w.r.Spec.Budget
	switch d.Verb {
	case Add:
		by, surge := d.Size-s.Size, budget.MaxSurge.Of(0)
		require.True(w.t, surge < 0 || all.existing+by <= all.target+surge, w.story)
		if s.Quorum && voters.from > 0 {
			stopping := slices.ContainsFunc(w.sets, func(s worldSet) bool { return s.Quorum && s.existing > s.Size && !beingEmptied(s) })
			require.True(w.t, by == 1 && voters.ready == voters.size && !stopping, w.story)
		}
	case Remove:
		if d.Drain != nil && all.ready-1 < w.needs {
			w.answer(d.Stalled(data.Progress{Why: "no room"}))
			return
		}
		unavailable := budget.MaxUnavailable.Of(0)
		require.True(w.t, unavailable < 0 || all.ready-1 >= all.target-unavailable, w.story)
		require.True(w.t, !s.Quorum || voters.size > 1 && voters.ready == voters.existing, w.story)
	case Begin:
		w.r.Resize.Leaving = &ledger.Departure{Set: d.Set, Ordinal: d.Ordinal}
		return
	case Release:
		w.r.Resize.Left()
		return
	default:
		w.answer(d.Blockers...)
		return
	}
	s.Size, w.Readings[d.Set].Size = d.Size, d.Size
	w.story += fmt.Sprintf(" %s=%d", s.Name, s.Size)
}

func (w *world) answer(blockers ...status.Blocker) {
	for _, b := range blockers {
		for _, remedy := range b.Remedies {
			if b.Reason == status.DataMigrationStalled && remedy.Signal == status.SignalResume {
				w.r.Spec.Budget.MaxSurge = spec.Count(remedy.Input.Budget.MaxSurge.IntValue())
				w.story += " surge"
			}
		}
	}
}

func TestEveryRolloutFinishesWithinItsBudgetWhileSlowPodsComeAndGo(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		w := newWorld(t, random)
		for turn, d := 0, w.next(); d.Verb != Finish; turn, d = turn+1, w.next() {
			require.Less(t, turn, 1000, "stuck: %s", w.story)
			if w.obey(d); random.IntN(2) == 0 {
				w.drift()
			}
			w.Now = w.Now.Add(time.Second)
		}
		for _, s := range w.sets {
			require.Equal(t, [2]int{s.Replicas, s.Replicas}, [2]int{s.existing, s.ready}, w.story)
		}
	}
}
