package observe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	"github.com/tidegate/tidegate/internal/provider/zonalshift"
)

var (
	// ErrStale is wrapped when the cache has lost touch with the API server.
	ErrStale = errors.New("the worker's view of the cluster is out of date")
	// ErrBehind means that the ledger refers to something that this process has not seen yet.
	ErrBehind = errors.New("the worker's view of the cluster is behind the ledger")
)

// Scope says what a decision needs to know.
type Scope struct {
	// Spec is the rollout's. For an evacuation, Look goes on without whatever the cloud does not answer soon.
	Spec  spec.Spec
	Pools []pool.Ref
	// Checks asks those of the policy's checks that may apply to the spec; FreshChecks asks them now.
	Checks, FreshChecks bool
	// Undoing goes on without a policy or a hold's pool that cannot be read, since an undo starts no disruption.
	Undoing bool
	// NodesOnly reads no pool and needs no policy, for a decision about a fence.
	NodesOnly bool
}

// Sight holds the facts that need I/O, read in advance so that Decide needs none.
type Sight struct {
	world *World
	facts nodes.Facts
	// unread has the errors of the pools that the sight does without.
	unread map[pool.Ref]error
}

// Look reads the pools of the scope and of the ledger's holds, the policy, zone state and checks.
func (w *World) Look(ctx context.Context, l *ledger.Ledger, scope Scope) (*Sight, error) {
	s := &Sight{world: w, unread: map[pool.Ref]error{}}
	f := &s.facts
	var err error
	f.Policy, err = w.Policy()
	if err != nil {
		if !scope.Undoing && !scope.NodesOnly {
			return nil, err
		}
		f.Policy = &policy.Policy{}
	}

	f.Pools, f.Unreadable = map[pool.Ref]*pool.State{}, map[pool.Ref]error{}
	refs, evacuation := slices.Concat(scope.Pools, heldPools(l)), scope.Spec.Kind.LeavesZone()
	switch {
	case scope.NodesOnly:
		for _, ref := range refs {
			s.unread[ref] = errNotAsked
		}
	case evacuation:
		s.readWhatAnswers(ctx, l, refs, scope.Undoing)
	default:
		if err := s.readPools(ctx, l, refs, scope); err != nil {
			return nil, err
		}
	}

	w.renewScales(ctx)
	f.Impaired, f.ZonesErr = w.impaired(ctx, evacuation)
	if scope.Checks || scope.FreshChecks {
		f.Failing = w.failing(ctx, slices.DeleteFunc(slices.Clone(f.Policy.Checks), func(c policy.Check) bool {
			return c.RequiredFor.IsZero() && !slices.Contains(scope.Spec.Checks, c.Name)
		}), scope.FreshChecks)
	}
	respreads := func(r *ledger.Rollout) bool { return r.Fencing() && r.Spec.Respread }
	if !scope.Undoing && !scope.NodesOnly && (scope.Spec.Respread || slices.ContainsFunc(l.Rollouts, respreads)) {
		f.WebhookErr = w.Webhook(ctx, "")
	}
	return s, ctx.Err()
}

func (s *Sight) readPools(ctx context.Context, l *ledger.Ledger, refs []pool.Ref, scope Scope) error {
	for _, ref := range refs {
		switch state, err := s.world.pool(ctx, ref, l.PoolChanges[ref]); {
		case err == nil:
			s.facts.Pools[ref] = state
		// Only the policy's budgets count the nodes of other rollouts' pools.
		case slices.Contains(scope.Pools, ref) || !scope.Undoing && len(s.facts.Policy.Budgets) > 0:
			return err
		default:
			s.unread[ref] = err
		}
	}
	return nil
}

func heldPools(l *ledger.Ledger) []pool.Ref {
	var refs []pool.Ref
	for _, h := range l.Holds {
		for _, ref := range []pool.Ref{h.Machine.Pool, h.Replacement.Pool} {
			if ref != "" && !slices.Contains(refs, ref) {
				refs = append(refs, ref)
			}
		}
	}
	return refs
}

// Pool returns the sight's reading of a pool, or nil if it has none.
func (s *Sight) Pool(ref pool.Ref) *pool.State { return s.facts.Pools[ref] }

// Unread returns why the sight has no reading of a pool that a hold works on, or nil.
func (s *Sight) Unread(ref pool.Ref) error { return s.unread[ref] }

// Policy returns the policy that the sight was gathered under.
func (s *Sight) Policy() *policy.Policy { return s.facts.Policy }

// Refresh reads one of the sight's pools again.
func (s *Sight) Refresh(ctx context.Context, ref pool.Ref) (*pool.State, error) {
	return s.renew(ctx, ref, s.world.FreshPool)
}

// RefreshSoon is Refresh that may wait to share a reading, for steps that every node of a large pool runs.
func (s *Sight) RefreshSoon(ctx context.Context, ref pool.Ref) (*pool.State, error) {
	return s.renew(ctx, ref, s.world.nextPool)
}

func (s *Sight) renew(ctx context.Context, ref pool.Ref, read func(context.Context, pool.Ref) (*pool.State, error)) (*pool.State, error) {
	state, err := read(ctx, ref)
	if err == nil {
		s.facts.Pools[ref] = state
		delete(s.unread, ref)
		delete(s.facts.Unreadable, ref)
	}
	return state, err
}

// Decide calls decide with the facts as they are now. The cache waits meanwhile, so decide must do
// no I/O, and must not keep the facts. The ledger may be newer than the one given to Look.
func (s *Sight) Decide(l *ledger.Ledger, decide func(*nodes.Facts)) error {
	if err := s.world.Cache.Err(); err != nil {
		return fmt.Errorf("%w: %w", ErrStale, err)
	}
	unseen := slices.ContainsFunc(heldPools(l), func(ref pool.Ref) bool { return s.facts.Pools[ref] == nil && s.unread[ref] == nil })
	if unseen || !s.world.Cache.NodesReached(l.NodeVersion) {
		return ErrBehind
	}
	s.world.Cache.Read(func(c *snapshot.Cluster) {
		f := s.facts
		f.Cluster, f.Ledger, f.Now = c, l, s.world.Now()
		decide(&f)
	})
	return nil
}

// taintedZones caches a scan of every node, which is too expensive to repeat for each decision.
type taintedZones struct {
	zones   map[string]string
	scanned time.Time
}

func (w *World) impaired(ctx context.Context, hurried bool) (map[string]string, error) {
	w.mu.Lock()
	tainted := w.tainted
	w.mu.Unlock()
	if time.Since(tainted.scanned) > 200*time.Millisecond {
		tainted = taintedZones{zones: map[string]string{}, scanned: time.Now()}
		w.Cache.Read(func(c *snapshot.Cluster) {
			for i := range c.NodeCount() {
				if node := c.NodeAt(i); mark.Shifted(node) {
					tainted.zones[snapshot.Zone(node)] = "EKS has tainted its nodes for a zonal shift"
				}
			}
		})
		w.mu.Lock()
		w.tainted = tainted
		w.mu.Unlock()
	}
	if !w.Shifts {
		return tainted.zones, nil
	}

	var shifts []zonalshift.Shift
	var err error
	if hurried {
		shifts, err = w.shifts.getWithin(ctx, w.Interval, Patience)
	} else {
		shifts, err = w.shifts.get(ctx, w.Interval)
	}
	impaired := maps.Clone(tainted.zones)
	for _, shift := range shifts {
		impaired[shift.Zone] = fmt.Sprintf("AWS reports a zonal shift of the kind %s", shift.Kind)
		if !shift.Expires.IsZero() {
			impaired[shift.Zone] += ", until " + shift.Expires.UTC().Format(time.RFC3339)
		}
	}
	return impaired, err
}
