package referee

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/kubelet"
)

// program is tidegate's name in user agents and field managers.
const program = "tidegate"

// node is a Node with what the referee remembers of its past.
type node struct {
	*corev1.Node
	firstSeen time.Time
	// outSince is when it was first seen cordoned or not Ready, and zero while it is in service.
	outSince time.Time
	// ownCordon says that tidegate, and nobody before it, cordoned the node.
	ownCordon bool
	// ownShield says that its do-not-disrupt came in the same write as a mark of tidegate's.
	ownShield bool
	// kept says that tidegate has marked it as the way back, since its cordon.
	kept bool
	// evacuated is set from the end of a hold under a fence until that fence lifts. Such a node counts as gone.
	evacuated bool
}

// held reports whether tidegate has the node cordoned, which it may have found so.
func (n *node) held() bool {
	return n.Spec.Unschedulable && (n.ownCordon || n.hasHoldMark())
}

func (n *node) hasHoldMark() bool { return metav1.HasAnnotation(n.ObjectMeta, holdAnnotation) }

// nodeChanged sees the writes to all nodes in the order in which they happened, so a cordon is
// judged against the cluster as it was at that moment.
func (r *Referee) nodeChanged(before, after *corev1.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refresh()
	if before != nil && len(marks(before)) > 0 && (after == nil || len(marks(after)) == 0) {
		r.noteUnmarked(before.Name)
	}
	if after == nil {
		delete(r.nodes, before.Name)
		return
	}
	was := r.nodes[after.Name]
	if was == nil {
		was = &node{Node: &corev1.Node{}, firstSeen: time.Now()}
	}
	now := &node{Node: after, firstSeen: was.firstSeen}
	r.noteTargets(was.Node, after)
	if after.Annotations[doNotDisrupt] == "true" {
		now.ownShield = was.ownShield || was.Annotations[doNotDisrupt] != "true" && len(marks(after)) > len(marks(was.Node))
	}
	if after.Spec.Unschedulable {
		now.ownCordon = was.ownCordon || !was.Spec.Unschedulable && cordonedByTidegate(was.Node, after)
		now.kept = was.kept || markedKept(after)
	}
	now.evacuated = fenced(after) && (was.evacuated || was.hasHoldMark()) && !now.hasHoldMark()
	if after.Spec.Unschedulable || !kubelet.NodeReady(after) {
		if now.outSince = was.outSince; now.outSince.IsZero() {
			now.outSince = time.Now()
		}
	}
	r.nodes[after.Name] = now
	if i := r.instances[after.Name]; i != nil {
		i.kept = now.kept
		if i.joined.IsZero() {
			i.joined = time.Now()
		}
		if kubelet.NodeReady(after) {
			i.served, i.place = true, after.Name
		}
	}
	if c := r.claimOf(after.Name); c != nil && kubelet.NodeReady(after) {
		c.served = true
	}
	if !r.begun {
		return
	}
	if now.held() && !was.held() {
		r.judgeCordon(now, was.outSince.IsZero())
	}
	if old := after.Annotations[spareAnnotation]; old != "" && old != was.Annotations[spareAnnotation] {
		r.judgeSpare(after.Name, old)
	}
	r.notePeaks()
}

// cordonedByTidegate says whose write a cordon was, by the mark that came with it or by the field's owner.
func cordonedByTidegate(before, after *corev1.Node) bool {
	marked := after.Annotations[holdAnnotation] != before.Annotations[holdAnnotation]
	return marked || slices.ContainsFunc(after.ManagedFields, func(f metav1.ManagedFieldsEntry) bool {
		return f.Manager == program && f.FieldsV1 != nil && bytes.Contains(f.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`))
	})
}

func (r *Referee) judgeCordon(n *node, wasInService bool) {
	if r.terms.immovable.match(n.Name) {
		r.breach(ImmovableCordoned, "tidegate cordoned %s, whose pods cannot move", n.Name)
	}
	if r.spare(n.Name) {
		return
	}
	limits := r.terms.limits
	// A node that was out of service adds nothing, but the limit still bounds how many are worked on.
	horizon := time.Time{}
	if wasInService {
		horizon = time.Now().Add(-limits.Notice)
	}
	if disrupted := r.disrupted(horizon); exceeds(len(disrupted), limits.MaxDisrupted) {
		var places []string
		for _, place := range slices.Sorted(maps.Keys(disrupted)) {
			places = append(places, r.describe(place))
		}
		r.breach(MaxDisrupted, "the cordon of %s makes %d disrupted, and the limit is %d: %s",
			n.Name, len(disrupted), limits.MaxDisrupted, strings.Join(places, "; "))
	}
}

// describe gives the state of a disrupted place, which the cluster no longer shows when a test has ended.
func (r *Referee) describe(place string) string {
	n := r.nodes[place]
	if n == nil {
		return fmt.Sprintf("%s (no Node, instance %q)", place, r.state(place))
	}
	return fmt.Sprintf("%s (instance %q, ready %t, cordoned %t, fenced %t, hold %s)", place, r.state(place),
		kubelet.NodeReady(n.Node), n.Spec.Unschedulable, fenced(n.Node), cmp.Or(n.Annotations[holdAnnotation], "none"))
}

func (r *Referee) judgeSpare(name, old string) {
	var mark struct{ Node string }
	_ = json.Unmarshal([]byte(old), &mark) // A mark that does not parse names no node, and so excuses nothing.
	evacuated := r.nodes[mark.Node] != nil && fenced(r.nodes[mark.Node].Node)
	if i := r.instances[name]; i != nil && i.moved {
		i.replaces = mark.Node
		r.judgeSurgeOfMoves("the replacement " + name)
	}
	moved := r.nodes[mark.Node] != nil && r.poolOf(mark.Node) != r.poolOf(name)
	for _, other := range r.nodes {
		if (evacuated || moved) && kubelet.NodeReady(other.Node) {
			continue // An evacuation or a move may add several nodes for one, one after the other.
		}
		if other.Name != name && other.Annotations[spareAnnotation] == old && !ending(r.state(other.Name)) {
			r.breach(ExtraReplacement, "%s and %s are both live replacements for %s", other.Name, name, old)
		}
	}
}

// spare reports whether a node is a replacement that tidegate has not released.
func (r *Referee) spare(name string) bool {
	if n := r.nodes[name]; n != nil && metav1.HasAnnotation(n.ObjectMeta, spareAnnotation) {
		return true
	}
	i := r.instances[name]
	return i != nil && i.requested && !i.served
}

// disrupted names the places in the cluster that are out of service. A node and its refill are one
// place. What tidegate did not cause counts only if it began by the horizon.
func (r *Referee) disrupted(horizon time.Time) map[string]bool {
	places, superseded := map[string]bool{}, r.superseded()
	count := func(place string, cause origin) {
		if cause.tidegate || !cause.at.After(horizon) {
			places[place] = true
		}
	}
	for name, n := range r.nodes {
		if !n.outSince.IsZero() && r.state(name) != cloud.Terminated && !r.spare(name) && !superseded[name] && !n.evacuated {
			place := name
			if i := r.instances[name]; i != nil {
				place = i.place
			} else if c := r.claimOf(name); c != nil && !c.served {
				continue // it counts below, as starting
			}
			count(place, origin{n.held(), n.outSince})
		}
	}
	for name, i := range r.instances {
		switch {
		case i.State == cloud.Terminated || r.spare(name) || superseded[name]:
		case !i.ended.at.IsZero():
			count(i.place, i.ended)
		case i.joined.IsZero():
			count(i.place, i.began)
		}
	}
	for name, c := range r.claims {
		if !c.requested && !c.served && c.ended.at.IsZero() {
			count(cmp.Or(c.replaces, name), c.began)
		}
	}
	for _, v := range r.vacancies {
		count(v.place, v.origin)
	}
	return places
}

func (r *Referee) notePeaks() {
	r.report.PeakNodes = max(r.report.PeakNodes, len(r.nodes))
	r.report.PeakDisrupted = max(r.report.PeakDisrupted, len(r.disrupted(time.Now())))
}
