package statefulsets

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/decide/layout"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Facts are everything that a decision about sets may depend on.
type Facts struct {
	*nodes.Facts
	// Readings has one for each of the rollout's sets, taken after its record was read.
	Readings []Reading
	// Joined has the new pods that the data service is known to have as nodes.
	Joined map[types.UID]bool
}

// Reading is a set's size as the API server has it.
type Reading struct {
	Size    int
	Version string
	// Missing means that there is nothing to resize. Size is then 0.
	Missing bool
	// Field is the JSON pointer of the size, where there is no scale subresource.
	Field string
	// Autoscaler is the name of an HPA that sets the size too.
	Autoscaler string
}

// survey is a rollout's sets as they are now. The ledger's sizes say which pods count, so a cache
// that trails our own changes cannot make room in the budget.
type survey struct {
	*Facts
	r      *ledger.Rollout
	views  []view
	census census
}

// view is one set with its pods.
type view struct {
	*ledger.Set
	reading   Reading
	namespace string
	// object is nil if the StatefulSet does not exist.
	object *appsv1.StatefulSet
	first  int
	// members are the ordinals below the size, and lingering the pods above it.
	members   []member
	lingering []*corev1.Pod
}

type member struct {
	name string
	// pod is nil if there is none.
	pod *corev1.Pod
	// added means that the rollout has added it.
	added bool
	// unjoined is an added pod that is ready, and not known to the data service yet.
	ready, unjoined bool
}

func (f *Facts) survey(r *ledger.Rollout) *survey {
	s := &survey{Facts: f, r: r}
	s.census = census{surge: r.Spec.Budget.MaxSurge.Of(0), unavailable: r.Spec.Budget.MaxUnavailable.Of(0)}
	for i := range r.Resize.Sets {
		v := s.view(&r.Resize.Sets[i], f.Readings[i])
		s.views, s.census.sets = append(s.views, v), append(s.census.sets, v.count())
	}
	if d := r.Resize.Leaving; d != nil {
		// A member that is still being emptied has not left the quorum, and may need a new member to take its data.
		v := s.views[d.Set]
		emptying := d.Ordinal <= v.top() || v.Owner.Empties && s.census.sets[d.Set].lagging
		s.census.voterLeaving = v.Quorum && (d.Committed || !emptying)
	}
	if r.Spec.Budget.RaiseSurge {
		s.census.surge = s.census.leastSurge()
	}
	return s
}

func (s *survey) view(set *ledger.Set, reading Reading) view {
	v := view{Set: set, reading: reading, namespace: s.r.Spec.Namespace}
	pods := map[int]*corev1.Pod{}
	v.object = s.Cluster.StatefulSet(v.namespace, set.StatefulSet)
	if v.object != nil {
		v.first = layout.FirstOrdinal(v.object)
		for _, pod := range s.Cluster.PodsOf(v.object.UID) {
			if ordinal, ok := layout.Ordinal(set.StatefulSet, pod.Name); ok && ordinal >= v.first && ordinal < v.first+set.Size {
				pods[ordinal] = pod
			} else {
				v.lingering = append(v.lingering, pod)
			}
		}
	}
	for i := range set.Size {
		m := member{name: set.Pod(v.first + i), pod: pods[v.first+i], added: i >= set.From && i < set.Replicas}
		// A pod in an impaired zone looks ready, and gets no traffic.
		m.ready = m.pod != nil && m.pod.DeletionTimestamp == nil && snapshot.PodReady(m.pod) && s.Impaired[s.Cluster.ZoneOf(m.pod)] == ""
		m.unjoined = m.ready && m.added && s.served(v) && !s.Joined[m.pod.UID]
		if m.unjoined {
			m.ready = false
		}
		v.members = append(v.members, m)
	}
	return v
}

func (v view) count() count {
	c := count{from: v.From, size: v.Size, target: v.Replicas, quorum: v.Quorum, existing: v.Size + len(v.lingering)}
	for _, m := range v.members {
		c.topReady = m.ready
		if m.ready {
			c.ready++
		}
		c.starting = c.starting || m.added && !m.ready
	}
	c.lagging = v.object != nil && v.object.Spec.Replicas != nil && int(*v.object.Spec.Replicas) != v.Size
	return c
}

// served reports whether the rollout's data service, and not an operator, empties the set's members.
func (s *survey) served(v view) bool { return s.r.Spec.DataService != "" && !v.Owner.Empties }

// member returns the zero member for an ordinal outside the size.
func (v view) member(ordinal int) member {
	if i := ordinal - v.first; i >= 0 && i < len(v.members) {
		return v.members[i]
	}
	return member{}
}

// claimNames returns the claims that a member gets from its set's templates.
func (v view) claimNames(ordinal int) []string {
	var names []string
	for i := range v.object.Spec.VolumeClaimTemplates {
		names = append(names, v.object.Spec.VolumeClaimTemplates[i].Name+"-"+v.Pod(ordinal))
	}
	return names
}

// top is the highest ordinal.
func (v view) top() int { return v.first + v.Size - 1 }

func (v view) String() string { return "StatefulSet " + v.namespace + "/" + v.StatefulSet }

func (v view) objects() []string { return []string{"statefulset/" + v.namespace + "/" + v.StatefulSet} }

// growing reports whether any set has yet to reach its larger size.
func (s *survey) growing() bool {
	return slices.ContainsFunc(s.census.sets, func(c count) bool { return c.size < c.target })
}

// tally counts members. One is done once it is ready, or gone.
func (s *survey) tally() (t ledger.Tally) {
	left := 0
	for _, v := range s.views {
		t.Total += max(v.From-v.Replicas, v.Replicas-v.From) + v.Moved + len(v.Moves)
		left += max(v.Size-v.Replicas, v.Replicas-v.Size) + len(v.Moves) + len(v.lingering)
		for _, m := range v.members {
			if m.added && !m.ready && !m.unjoined {
				left++
			}
		}
	}
	t.Done = max(0, t.Total-left)
	return t
}
