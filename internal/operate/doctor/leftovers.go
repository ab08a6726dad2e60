package doctor

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/cluster/ledgerstore"
	"github.com/tidegate/tidegate/internal/operate/render"
	"github.com/tidegate/tidegate/internal/operate/roster"
)

func checkLedger(ctx context.Context, k cluster) findings {
	others := k.LedgerStore.OtherNamespaces(ctx)
	l, err := k.LedgerStore.Read(ctx)
	switch {
	case len(others) == 0:
		return judgeLedger(l, err)
	case errors.Is(err, ledgerstore.ErrMissing):
		return failed(ledgerstore.KeepOneLedger, "it is in the namespace %s, not in %s", text.List(others, 3), k.Namespace)
	}
	return append(judgeLedger(l, err), warned(ledgerstore.KeepOneLedger, "there is another ledger in the namespace %s", text.List(others, 3))...)
}

// judgeLedger judges the result of reading the ledger.
func judgeLedger(l *ledger.Ledger, err error) findings {
	switch {
	case errors.Is(err, ledgerstore.ErrMissing):
		return ok("there is none; the first rollout creates it")
	case errors.Is(err, ledger.ErrNewer):
		return failed("upgrade this command and every worker", "%v", err)
	case errors.Is(err, ledgerstore.ErrDamaged):
		return failed("rebuild it from the marks on nodes, which aborts the open rollouts; give the ID of any of them: tidegate cleanup ID", "%v", err)
	case err != nil:
		return unread(err)
	case l.Freeze != nil:
		return warned("when its cause is over, lift it: tidegate unfreeze", "%s", render.Frozen(l.Freeze))
	}
	return ok("it has %s", text.Count(len(l.Rollouts), "open rollout"))
}

func (e *exam) checkLeftovers(ctx context.Context, k cluster) findings {
	s, err := e.survey()
	if err != nil {
		return unread(err)
	}
	l, err := k.LedgerOrEmpty(ctx)
	if err != nil {
		return skipped("it needs the ledger")
	}
	// The ledger was read before the marks and after them, so a rollout that began or ended meanwhile is in one.
	open := l.Rollouts
	if k.ledger != nil {
		open = slices.Concat(open, k.ledger.Rollouts)
	}
	found := slices.Concat(strayMarks(s, open), strayGuards(s, open), e.abandoned(ctx, k, l))
	if len(s.errs) > 0 {
		return found.or("no node has a mark of a rollout that has ended; some pools could not be read")
	}
	return found.or("no node or pool has a mark of a rollout that has ended")
}

func cleanup(id string) string { return render.Command("cleanup", []string{id}) }

func strayMarks(s *survey, open []*ledger.Rollout) findings {
	strays := map[string][]string{}
	for _, node := range s.nodes {
		for _, id := range mark.Rollouts(node) {
			if !slices.ContainsFunc(open, func(r *ledger.Rollout) bool { return r.ID == id }) {
				strays[id] = append(strays[id], node.Name)
			}
		}
	}
	var found findings
	for _, id := range slices.Sorted(maps.Keys(strays)) {
		found = append(found, failed("unless it runs under another TIDEGATE_NAMESPACE, undo it: "+cleanup(id),
			"the rollout %s is not in the ledger, and has marks on %s", id, text.List(strays[id], 3))...)
	}
	return found
}

func strayGuards(s *survey, open []*ledger.Rollout) findings {
	var found findings
	for _, state := range s.pools {
		for _, hazard := range state.Guards {
			guard := ledger.Guard{Pool: state.Ref, Hazard: hazard}
			if !slices.ContainsFunc(open, func(r *ledger.Rollout) bool { return slices.Contains(r.Guards, guard) }) {
				found = append(found, strayGuard(state, hazard, slices.ContainsFunc(s.nodes, mark.Shifted))...)
			}
		}
	}
	return found
}

// strayGuard explains a hazard that is still switched off. A rollout leaves one so where it would end a node.
func strayGuard(state *pool.State, hazard string, shifted bool) findings {
	const anyCleanup = "run tidegate cleanup with the ID of the last rollout there"
	switch {
	case hazard == pool.ScaleIn && state.Excess > 0:
		return warned("put the size back, and then "+anyCleanup+": "+state.KeepAllCommand,
			"tidegate has left %s protected from scale-in, because it has %s and a desired capacity of %d", state.Ref, text.Count(state.Supplied(), "machine"), state.Size)
	case hazard == pool.ScaleIn:
		return failed(anyCleanup, "tidegate has protected %s from scale-in, and no open rollout answers for that", state.Ref)
	case slices.Contains(state.Hazards, hazard):
		return warned(anyCleanup, "%s has been resumed in %s, which still has the tag %ssuspended", hazard, state.Ref, mark.Prefix)
	case state.Uneven != "":
		return warned("a rollout that ends with even zones resumes it; to let AWS even them out, which ends nodes without a drain: "+state.ResumeCommand,
			"tidegate has left %s suspended in %s, because its zones are uneven (%s)", hazard, state.Ref, state.Uneven)
	case shifted:
		return warned("once the shift has ended, "+anyCleanup+", or resume it yourself: "+state.ResumeCommand,
			"tidegate has left %s suspended in %s, because a zonal shift is active", hazard, state.Ref)
	}
	return failed("if no zonal shift is active, "+anyCleanup+", or resume it yourself: "+state.ResumeCommand,
		"tidegate has suspended %s in %s, and no open rollout answers for that", hazard, state.Ref)
}

// abandoned finds the rollouts in the ledger that nothing is carrying on or undoing.
func (e *exam) abandoned(ctx context.Context, k cluster, l *ledger.Ledger) findings {
	q, err := e.temporal()
	if err != nil {
		return nil
	}
	var found findings
	for _, r := range l.Rollouts {
		if r.Home != "" && r.Home != q.NamespaceID {
			found = append(found, warned("if that Temporal is gone for good, undo it: "+cleanup(r.ID),
				"the rollout %s was started in another Temporal namespace or server, so this one's workers leave it alone", r.ID)...)
			continue
		}
		info, err := q.Latest(ctx, r.ID)
		if err != nil {
			return append(found, unread(err)...)
		}
		if roster.Open(info) {
			continue
		}
		// One that ends well leaves the ledger first.
		if now, err := k.LedgerStore.Read(ctx); err == nil && now.Find(r.Key) != nil {
			found = append(found, failed("a live worker undoes it; without one, run: "+cleanup(r.ID),
				"the workflow of the rollout %s has closed, and its work is not yet undone", r.ID)...)
		}
	}
	return found
}
