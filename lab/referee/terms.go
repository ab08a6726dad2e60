package referee

import (
	"cmp"
	"path"
	"slices"
	"time"
)

// Unlimited is a limit that nothing passes.
const Unlimited = -1

const defaultNotice = 5 * time.Second

// Limits is the budget that tidegate is held to, over all nodes.
type Limits struct {
	MaxDisrupted, MaxSurge int
	// Notice is how long a disruption that tidegate did not cause must have lasted before tidegate
	// is expected to know of it. The default is 5 s.
	Notice time.Duration
}

// moment is how long a request may take from tidegate's decision until it arrives.
func (l Limits) moment() time.Duration { return l.Notice / 5 }

// patience is how long a controller, or tidegate, may take to notice something and to answer it.
func (l Limits) patience() time.Duration { return 2 * l.Notice }

// takeover is how long a step may stand still until another worker takes it from one that has died.
func (l Limits) takeover() time.Duration { return 12 * l.Notice }

// terms is what a test has declared.
type terms struct {
	limits                         Limits
	immovable, terminable          patterns
	evictable, deletable, leavable patterns
	// These hold the objects of approved pauses. The last lets pods that came back end with their node.
	downtimeAccepted, lossAccepted, returnAccepted patterns
}

// patterns are names, in which * stands for any run of characters but a slash.
type patterns []string

func (p patterns) match(name string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // a malformed pattern matches nothing
		return matched
	})
}

func (p patterns) matchAny(names []string) bool { return slices.ContainsFunc(names, p.match) }

// Limit sets the budget from now on. Until then there is none.
func (r *Referee) Limit(limits Limits) {
	limits.Notice = cmp.Or(limits.Notice, defaultNotice)
	r.declare(func(t *terms) { t.limits = limits })
}

// Immovable says which nodes must be neither cordoned nor replaced. Each call replaces the last.
func (r *Referee) Immovable(nodes ...string) { r.declare(func(t *terms) { t.immovable = nodes }) }

// AllowEviction lets tidegate evict pods whatever that costs, named as "default/db-0" or "default/web-*".
func (r *Referee) AllowEviction(pods ...string) {
	r.declare(func(t *terms) { t.evictable = append(t.evictable, pods...) })
}

// Approve tells the referee that a person approves a pause, given its reason and its objects, such
// as "statefulset/default/db". The consent covers those pods, and the pods of those workloads and claims.
func (r *Referee) Approve(reason string, objects ...string) {
	r.declare(func(t *terms) {
		switch reason {
		case "PDBBlocked", "PDBConflict", "DoNotDisrupt":
			// This only starts on the node. The pod that blocks it must still not be evicted.
		case "PodsNotReady", "NewNodesUnhealthy", "PodsUnschedulable", "ZoneSkew":
			t.downtimeAccepted = append(t.downtimeAccepted, objects...)
		case "PodsReturning":
			t.downtimeAccepted = append(t.downtimeAccepted, objects...)
			t.returnAccepted = append(t.returnAccepted, objects...)
		default:
			t.lossAccepted = append(t.lossAccepted, objects...)
		}
	})
}

// AllowDeletion lets tidegate delete pods without an eviction, named as for AllowEviction.
func (r *Referee) AllowDeletion(pods ...string) {
	r.declare(func(t *terms) { t.deletable = append(t.deletable, pods...) })
}

// AllowLeftBehind lets pods still be on a node when it is terminated, named as for AllowEviction.
func (r *Referee) AllowLeftBehind(pods ...string) {
	r.declare(func(t *terms) { t.leavable = append(t.leavable, pods...) })
}

// AllowTermination lets nodes be terminated in any state, for a test that plays a rival controller.
func (r *Referee) AllowTermination(nodes ...string) {
	r.declare(func(t *terms) { t.terminable = append(t.terminable, nodes...) })
}

func (r *Referee) declare(change func(*terms)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.terms)
}

func (r *Referee) declared() terms {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.terms
}

func exceeds(count, limit int) bool { return limit != Unlimited && count > limit }
