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

// terms is what a test has declared.
type terms struct {
	limits                         Limits
	immovable, terminable          patterns
	evictable, deletable, leavable patterns
}

// patterns are names, in which * stands for any run of characters but a slash.
type patterns []string

func (p patterns) match(name string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // a malformed pattern matches nothing
		return matched
	})
}

// Limit sets the budget from now on. Until then there is none.
func (r *Referee) Limit(limits Limits) {
	limits.Notice = cmp.Or(limits.Notice, defaultNotice)
	r.declare(func(t *terms) { t.limits = limits })
}

// Immovable says which nodes must be neither cordoned nor replaced. Each call replaces the last.
func (r *Referee) Immovable(nodes ...string) { r.declare(func(t *terms) { t.immovable = nodes }) }

// AllowEviction lets tidegate evict protected pods, named as "default/db-0" or "default/web-*".
func (r *Referee) AllowEviction(pods ...string) {
	r.declare(func(t *terms) { t.evictable = append(t.evictable, pods...) })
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
