package node

import (
	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"

	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Terminate ends the node's machine once a fresh read shows it empty, and waits until it is gone.
func (r *Steps) Terminate(ctx context.Context, req call.NodeRequest) (call.NodeResult, error) {
	return r.forward(ctx, req, (*task).terminate)
}

func (t *task) terminate(ctx context.Context) (wait.Verdict, error) {
	if t.h.State != ledger.Committed {
		if v, err := t.checkTarget(ctx); v != nil || err != nil {
			return *cmp.Or(v, &wait.Verdict{}), err
		}
	}
	return t.retire(ctx, t.h.Machine, t.h.Route != ledger.Refill)
}

// retire takes a machine all the way out: the hold's node, or a spare that is not wanted. It goes
// through every step again, since a pod may bind after any of them.
func (t *task) retire(ctx context.Context, m ledger.Machine, shrink bool) (wait.Verdict, error) {
	s, err := t.subject(m)
	if err != nil {
		return wait.Verdict{}, err
	}
	if t.h.Terminated == m.ID {
		return t.awaitGone(ctx, s)
	}
	if !s.live {
		if m == t.h.Replacement && !t.vanished(s) {
			return wait.Pending, nil
		}
		return t.ended(ctx, m, shrink)
	}
	if time.Now().Before(t.h.Calling) {
		return wait.Pending, t.callErr
	}

	if s.node != nil {
		if v, err := t.empty(ctx, s); !v.IsDone() || err != nil {
			return v, err
		}
	} else if b, err := t.halted(s.Pool, s.machine.Zone); b != nil && !t.stillborn(s) || err != nil {
		return stop(b, err)
	}
	decrement := false
	if shrink {
		var v wait.Verdict
		if v, decrement, err = t.prepareShrink(ctx, m.Pool); !v.IsDone() || err != nil {
			return v, err
		}
	}
	// A claim that had no machine when the pool was read may have a Node by now.
	if s.machine.ProviderID == "" {
		if s, err = t.freshSubject(ctx, m); err != nil || s.node != nil || !s.live {
			return wait.Acted, err
		}
	}
	return wait.Acted, t.end(ctx, s, decrement)
}

// stillborn reports whether a spare is only a request that its pool has declined. Taking that back ends
// no machine, and leaving it stalls all of Karpenter's provisioning, so no pause holds it up.
func (t *task) stillborn(s subject) bool {
	return t.undoing && t.h.Revoked != "" && s.machine.Declined != "" && s.machine.ProviderID == ""
}

// ended deals with a machine that is going or gone, though no termination of ours is on record.
func (t *task) ended(ctx context.Context, m ledger.Machine, shrink bool) (wait.Verdict, error) {
	s, err := t.freshSubject(ctx, m)
	if err != nil || s.live {
		return wait.Acted, err
	}
	// A call on record means that another attempt of ours has ended it.
	lostReplacement := func(h *ledger.Hold) bool { return h.Replacement == m && h.Calling.IsZero() && h.Terminated != m.ID }
	if !lostReplacement(t.h) || !shrink {
		return wait.Acted, t.terminated(ctx, m)
	}
	refilled, known := t.ledger.Refilled(s.state, t.h)
	if !known {
		return t.awaitOtherLaunch(s), nil
	}
	if !refilled {
		return wait.Acted, t.terminated(ctx, m)
	}
	// The pool has ended our spare and kept the size that we raised. So its substitute is the spare
	// now, and if none comes in time the size is withdrawn.
	return wait.Acted, t.record(ctx, func() {
		if h, now := t.h, time.Now().UTC(); lostReplacement(h) {
			h.Replacement.ID, h.Calling = "", now.Add(ledger.CallLease)
			h.Order = &pool.Order{Zone: h.ReplacementZone, Blind: true, Size: s.state.Size - 1, Placed: now}
		}
	})
}

// empty is done when the API server itself shows that the node may be terminated.
func (t *task) empty(ctx context.Context, s subject) (wait.Verdict, error) {
	if v, err := t.drain(ctx, s); !v.IsDone() || err != nil {
		return v, err
	}
	if s.off() {
		// Off waives every check below, so it must not come from an old reading.
		s, err := t.freshSubject(ctx, s.Machine)
		if s.off() {
			return wait.Done, err
		}
		return wait.Acted, err
	}
	out := false
	if err := t.decide(func(f *nodes.Facts) { out = f.OutOfBalancers(s.node) }); !out || err != nil {
		return wait.Verdict{Progressed: true}, err
	}

	pods, err := t.Kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", s.node.Name).String()})
	if err != nil {
		return wait.Verdict{}, fmt.Errorf("list the pods on %s: %w", s.node.Name, err)
	}
	node, err := t.Kube.CoreV1().Nodes().Get(ctx, s.node.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return wait.Verdict{}, fmt.Errorf("read node %s: %w", s.node.Name, err)
	}
	if err != nil || node.UID != s.node.UID || !node.Spec.Unschedulable || !mark.HeldBy(node, t.owner()) {
		return wait.Pending, nil
	}
	s.node = node
	var mustMove, returned []*corev1.Pod
	err = t.decide(func(f *nodes.Facts) {
		rules := f.Rules(t.rollout)
		for i := range pods.Items {
			pod := snapshot.Trim(&pods.Items[i]).(*corev1.Pod)
			if rules.EndsWithNode(node, pod) {
				returned = append(returned, pod)
			} else if eviction.MustMove(node, pod) {
				mustMove = append(mustMove, pod)
			}
		}
	})
	if len(mustMove) > 0 || err != nil {
		return wait.Pending, err
	}
	if v, err := t.detach(s); !v.IsDone() || err != nil {
		return v, err
	}
	return t.evictReturned(ctx, s, returned)
}

// evictReturned is done once the pods that have come back to the node may end with it.
func (t *task) evictReturned(ctx context.Context, s subject, pods []*corev1.Pod) (wait.Verdict, error) {
	if len(pods) == 0 {
		return wait.Done, nil
	}
	d, _ := t.draining(s)
	var batch nodes.Batch
	if err := t.decide(func(f *nodes.Facts) { batch = f.LastEvictions(d, pods) }); err != nil {
		return wait.Verdict{}, err
	}
	if len(batch.Evict) == 0 {
		return wait.DoneUnless(batch.Blockers), nil
	}
	err := t.carryOut(ctx, batch)
	refused := slices.ContainsFunc(batch.Evict, func(pod *corev1.Pod) bool { return !t.evictor.Evicted()[pod.UID] })
	if refused {
		return wait.Acted, err
	}
	return wait.Done, err
}

// end commits to a termination and makes the call. The commit fails unless the rollout is open and
// unpaused and no other attempt is calling, which shuts out late attempts and a second decrement.
func (t *task) end(ctx context.Context, s subject, shrink bool) error {
	provider, err := t.Provider(s.Pool)
	if err != nil {
		return err
	}
	var newest time.Time
	if err := t.decide(func(f *nodes.Facts) { newest = f.Newest(s.state) }); err != nil {
		return err
	}
	callCtx, cancel := context.WithTimeout(ctx, ledger.CallTimeout)
	defer cancel()
	before := t.h.State
	err = t.update(ctx, func() bool {
		h := t.h
		if !t.mayAct() && !t.stillborn(s) || shrink && t.locked(s.Pool) || h.Terminated == s.ID || time.Now().Before(h.Calling) || s.Machine != h.Machine && s.Machine != h.Replacement {
			return false
		}
		if t.ledger.Repairing(s.Pool, time.Now()) {
			return false
		}
		if shrink {
			h.Decremented = time.Now().UTC()
		}
		if before = h.State; s.Machine == h.Machine {
			h.State = ledger.Committed
		}
		h.Saw(newest)
		h.Calling = time.Now().UTC().Add(ledger.CallLease)
		t.ledger.PoolChanged(s.Pool)
		return true
	})
	if err != nil {
		return err
	}

	terminated, err := provider.Terminate(callCtx, s.Pool.Name(), s.ID, shrink)
	ctx, cancel = wait.Finishing(ctx)
	defer cancel()
	switch t.callErr = err; {
	case terminated:
		return t.terminated(ctx, s.Machine)
	case err == nil:
		err = fmt.Errorf("terminate %s: the answers of %s disagree on whether it is still there", s.ID, s.Pool)
	case !errors.Is(err, pool.ErrRefused):
		return err
	}
	// Nothing has happened, so an abort may still put the node back.
	return errors.Join(err, t.record(ctx, func() {
		t.h.State, t.h.Calling, t.h.Resizing = before, time.Time{}, false
		t.h.Decremented = time.Time{}
		t.ledger.PoolChanged(s.Pool)
	}))
}

func (t *task) terminated(ctx context.Context, m ledger.Machine) error {
	return t.record(ctx, func() {
		t.h.Terminated, t.h.Calling = m.ID, time.Time{}
		t.ledger.PoolChanged(m.Pool)
	})
}

// awaitGone waits for a terminated machine to stop counting: until then it is surge, or disruption.
func (t *task) awaitGone(ctx context.Context, s subject) (wait.Verdict, error) {
	if t.h.Resizing && !s.live {
		return wait.Acted, t.record(ctx, func() { t.h.Resizing = false })
	}
	// An outsider's write may have come just before our decrement, and only this hold shows that.
	if size := t.judgeSize(s.Pool); size == ledger.SizeRepairable || size == ledger.SizeUnsettled {
		return t.awaitSize(ctx, s.Pool)
	}
	if !s.live && (s.node == nil || s.machine.ID == "") {
		return wait.Done, nil
	}
	if s.node == nil && t.polled.IsZero() {
		// Only an old reading can be in the way, and the next poll may be seconds off.
		t.polled = time.Now()
		_, err := t.sight.RefreshSoon(ctx, s.Pool)
		return wait.Acted, err
	}
	v := t.waiting(status.TerminationStalled, fmt.Sprintf("%s accepted the termination of %s, which is still there", s.Pool, s.name()), "complete its lifecycle hook, if one holds it")
	v.Blockers[0].Remedies[1].Text = "stop waiting for it"
	if s.node != nil {
		v.Blockers[0].Remedies[1].Input.Node = s.node.Name
	}
	return v, nil
}
