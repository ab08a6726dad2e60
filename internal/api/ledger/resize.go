package ledger

import (
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/api/spec"
)

// Resize is what a ScaleStatefulSets rollout holds and has in flight.
type Resize struct {
	Sets []Set `json:"sets,omitempty"`
	// Step is the change of size that is being written.
	Step *Step `json:"step,omitempty"`
	// Changed is when a size was last changed.
	Changed time.Time `json:"changed,omitzero"`
	// Leaving is the one member that is being removed or moved.
	Leaving *Departure `json:"leaving,omitempty"`
}

// Set is a rollout's hold on one StatefulSet of its namespace.
type Set struct {
	spec.Set
	StatefulSet string `json:"statefulSet"`
	// Owner is zero if the StatefulSet is resized directly.
	Owner Owner `json:"owner,omitzero"`
	// From is the size at the start, or a smaller one that someone else has set: members above it are new.
	// Size is the one that we left it at.
	From int `json:"from"`
	Size int `json:"size"`
	// Found is a size that someone else has set since.
	Found *int `json:"found,omitempty"`
	// Moves are approved and not finished. Moved counts the finished ones.
	Moves []Move `json:"moves,omitempty"`
	Moved int    `json:"moved,omitempty"`
}

// Owner is the object through which an operator's StatefulSet is resized.
type Owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Resource   string `json:"resource"`
	Name       string `json:"name"`
	// NodeSet is set for an Elasticsearch only.
	NodeSet string `json:"nodeSet,omitempty"`
	// Empties says that the operator moves a member's data off before it removes the member, and
	// Deletes that it then deletes the member's claims.
	Empties bool `json:"empties,omitempty"`
	Deletes bool `json:"deletes,omitempty"`
}

// Move sends one member to another zone.
type Move struct {
	Ordinal int    `json:"ordinal"`
	Zone    string `json:"zone"`
}

// Step is one change of size. It is written only against Version, and only before Until, so an
// attempt that Temporal has given up on cannot make it late or twice.
type Step struct {
	// Set is an index into Resize.Sets.
	Set     int       `json:"set"`
	To      int       `json:"to"`
	Version string    `json:"version"`
	Until   time.Time `json:"until"`
}

// Departure is a member on its way out of its set or, if Zone is set, into that zone.
type Departure struct {
	// Set is an index into Resize.Sets.
	Set     int    `json:"set"`
	Ordinal int    `json:"ordinal"`
	Zone    string `json:"zone,omitempty"`

	// Undos are our changes to the data service. Another may be under way until Calling.
	Undos   []data.Undo `json:"undos,omitempty"`
	Calling time.Time   `json:"calling,omitzero"`
	// Retried is when the service was last allowed to start a migration afresh.
	Retried time.Time `json:"retried,omitzero"`

	// Volumes are those that a move leaves behind.
	Volumes []Volume `json:"volumes,omitempty"`
	// Committed means that their claims may have been deleted. From here undo finishes the move.
	Committed bool `json:"committed,omitempty"`
	// Pod is the one that ran when the move was committed.
	Pod types.UID `json:"pod,omitempty"`
}

// Volume is a moving member's claim, with the undo record of its volume's reclaim policy.
type Volume struct {
	Claim    string    `json:"claim"`
	ClaimUID types.UID `json:"claimUID"`
	// Name and Policy are empty if the claim is not bound.
	Name   string                               `json:"name,omitempty"`
	Policy corev1.PersistentVolumeReclaimPolicy `json:"policy,omitempty"`
}

// Pod returns the name of a member's pod.
func (s Set) Pod(ordinal int) string { return s.StatefulSet + "-" + strconv.Itoa(ordinal) }

// Busy reports whether anything must be finished or undone before the sets are let go.
func (z Resize) Busy() bool { return z.Step != nil || z.Leaving != nil }

// LeavingPod returns the name of the pod of Leaving, which must be set.
func (z Resize) LeavingPod() string { return z.Sets[z.Leaving.Set].Pod(z.Leaving.Ordinal) }

// Stepped records that Step has been written.
func (z *Resize) Stepped(now time.Time) {
	z.Sets[z.Step.Set].Size, z.Changed, z.Step = z.Step.To, now, nil
}

// Left forgets Leaving, which has nothing more to undo.
func (z *Resize) Left() {
	if d := z.Leaving; d.Committed {
		s := &z.Sets[d.Set]
		s.Moves = slices.DeleteFunc(s.Moves, func(m Move) bool { return m.Ordinal == d.Ordinal })
		s.Moved++
	}
	z.Leaving = nil
}

// resume goes on from the sizes that others have set, and lets a failed migration start again.
func (z *Resize) resume() {
	for i := range z.Sets {
		if s := &z.Sets[i]; s.Found != nil {
			s.From, s.Size, s.Found = min(s.From, *s.Found), *s.Found, nil
		}
	}
	if z.Leaving != nil {
		z.Leaving.Retried = time.Time{}
	}
}

// sound reports whether every index refers to a set.
func (z Resize) sound() bool {
	has := func(i int) bool { return i >= 0 && i < len(z.Sets) }
	return (z.Step == nil || has(z.Step.Set)) && (z.Leaving == nil || has(z.Leaving.Set))
}

func (z Resize) clone() Resize {
	z.Sets = slices.Clone(z.Sets)
	for i := range z.Sets {
		z.Sets[i].Moves = slices.Clone(z.Sets[i].Moves)
	}
	if z.Leaving != nil {
		z.Leaving = new(*z.Leaving)
		z.Leaving.Undos = slices.Clone(z.Leaving.Undos)
	}
	return z
}

// SetHolder returns the rollout that holds a StatefulSet, or nil.
func (l *Ledger) SetHolder(namespace, name string) *Rollout {
	for _, r := range l.Rollouts {
		if r.Spec.Namespace == namespace && slices.ContainsFunc(r.Resize.Sets, func(s Set) bool { return s.StatefulSet == name }) {
			return r
		}
	}
	return nil
}

// Pinned returns the zone that a committed move sends a pod to.
func (l *Ledger) Pinned(namespace, pod string) (zone string, ok bool) {
	for _, r := range l.Rollouts {
		if d := r.Resize.Leaving; d != nil && d.Committed && r.Spec.Namespace == namespace && r.Resize.LeavingPod() == pod {
			return d.Zone, true
		}
	}
	return "", false
}
