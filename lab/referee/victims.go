package referee

import (
	"maps"
	"slices"

	"github.com/tidegate/tidegate/lab/cloud"
)

const (
	// suspendedTag is on a group while tidegate has a process of it suspended.
	suspendedTag = markPrefix + "suspended"
	azRebalance  = "AZRebalance"
)

// hazards are the states of a group in which the cloud ends an instance by itself.
type hazards struct {
	// uneven says that its zones differ by more than one instance, or that one is under a zonal shift.
	uneven bool
	// overfull says that it has more capacity than is desired.
	overfull bool
}

func (r *Referee) hazardsOf(name string) hazards {
	group, found := r.config.Cloud.Group(name)
	if !found || len(group.Zones) == 0 {
		return hazards{}
	}
	byZone, capacity := map[string]int{}, 0
	for _, zone := range group.Zones {
		byZone[zone] = 0
	}
	for _, i := range r.config.Cloud.Instances() {
		if i.Group == name && inPool(i.State) {
			byZone[i.Zone]++
			capacity += max(i.Weight, 1)
		}
	}
	counts := slices.Collect(maps.Values(byZone))
	return hazards{
		uneven:   slices.Max(counts)-slices.Min(counts) > 1 || slices.ContainsFunc(group.Zones, r.config.Cloud.Shifted),
		overfull: capacity > group.Size,
	}
}

// inPool reports whether an instance counts towards its group's size.
func inPool(state cloud.State) bool { return !ending(state) && state != cloud.Standby }

// noteUnmarked remembers the state in which tidegate leaves a node's group. The last node to lose
// its marks has the last word. The caller holds the lock.
func (r *Referee) noteUnmarked(node string) {
	if i := r.instances[node]; i != nil {
		r.left[i.Group] = r.hazardsOf(i.Group)
	}
}

// forgetPastHazards stops blaming tidegate for a state that a group has come out of. The caller holds the lock.
func (r *Referee) forgetPastHazards(event cloud.Event) {
	group := event.Instance.Group
	left := r.left[group]
	if left == (hazards{}) || event.Kind == cloud.Launch && event.Cause == cloud.ByRebalance {
		return // the termination that follows such a launch has yet to be judged
	}
	now := r.hazardsOf(group)
	r.left[group] = hazards{uneven: left.uneven && now.uneven, overfull: left.overfull && now.overfull}
}

// judgeVictim judges a termination that a group chose by itself. The caller holds the lock.
func (r *Referee) judgeVictim(event cloud.Event, name string) {
	if r.nodes[name] == nil || !event.Instance.State.On() {
		return // nothing ran on it
	}
	group, _ := r.config.Cloud.Group(event.Instance.Group)
	atWork, left := r.atWorkOn(group.Name), r.left[group.Name]
	// While the tag is there, it was not tidegate that resumed the process.
	_, leftSuspended := group.Tags[suspendedTag]
	switch {
	case event.Cause == cloud.ByScaleIn && (atWork || left.overfull):
		r.breach(CloudChoseVictim, "group %s terminated %s because its desired capacity was lowered", group.Name, name)
	case event.Cause == cloud.ByRebalance && atWork:
		r.breach(CloudChoseVictim, "AZRebalance of group %s terminated %s during a rollout", group.Name, name)
	case event.Cause == cloud.ByRebalance && left.uneven && !leftSuspended:
		r.breach(CloudChoseVictim, "AZRebalance of group %s terminated %s after a rollout had left its zones uneven", group.Name, name)
	}
}

// atWorkOn reports whether a live node of a group has a mark of tidegate's. The caller holds the lock.
func (r *Referee) atWorkOn(group string) bool {
	for name, n := range r.nodes {
		if i := r.instances[name]; i != nil && i.Group == group && i.State != cloud.Terminated && len(marks(n.Node)) > 0 {
			return true
		}
	}
	return false
}

// withoutNeededSuspension hides AZRebalance and its tag where tidegate must leave it suspended, as
// resuming it would end a node.
func (r *Referee) withoutNeededSuspension(was, now cloud.Group) cloud.Group {
	_, tagged := now.Tags[suspendedTag]
	if !tagged || !slices.Contains(now.Suspended, azRebalance) || !r.hazardsOf(now.Name).uneven {
		return now
	}
	delete(now.Tags, suspendedTag)
	if !slices.Contains(was.Suspended, azRebalance) {
		now.Suspended = slices.DeleteFunc(now.Suspended, func(process string) bool { return process == azRebalance })
	}
	return now
}
