package statefulset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/statefulsets"
	"github.com/tidegate/tidegate/internal/provider/dataservice"
)

const (
	// serviceTime bounds one call of a data service, which makes several requests.
	serviceTime = 40 * time.Second
	// retryEvery is how often a failed migration is started again.
	retryEvery = time.Minute
)

// serve calls the rollout's data service, and turns a failure into a pause.
func (r *Resizer) serve(ctx context.Context, ask func(context.Context, data.Service) error) error {
	p, err := r.Policy()
	if err != nil {
		return err
	}
	name, began := r.rollout.Spec.DataService, time.Now()
	described, err := p.DataService(name)
	if err != nil {
		err = fmt.Errorf("%w: %w", data.ErrMisconfigured, err)
	}
	var service data.Service
	if err == nil {
		service, err = dataservice.Open(ctx, r.Kube.CoreV1().Secrets(r.Namespace), described)
	}
	if err == nil {
		bounded, cancel := context.WithTimeout(ctx, serviceTime)
		defer cancel()
		err = ask(bounded, service)
	}
	if err == nil || errors.Is(err, wait.ErrChanged) {
		return err
	}
	r.next = time.Now().Add(max(wait.Tick, time.Since(began)))
	err = fmt.Errorf("the data service %s: %w", name, err)
	b := status.Blocker{
		Reason: status.DataMigrationStalled, Objects: []string{"dataservice/" + name}, Wait: true, Message: text.Clip(err.Error(), 800),
		Remedies: []status.Remedy{status.Fix("bring the service back, or mend what it names")},
	}
	if errors.Is(err, data.ErrMisconfigured) {
		b.Reason, b.Wait, b.Remedies = status.Misconfigured, false, []status.Remedy{status.Fix("correct the policy or the Secret")}
	}
	return wait.PauseError{Err: err, Blocker: b}
}

// askJoined reports whether any of the new pods has joined the data service since it was last asked.
func (r *Resizer) askJoined(ctx context.Context, pods []*corev1.Pod) (news bool, err error) {
	if len(pods) == 0 {
		return false, nil
	}
	err = r.serve(ctx, func(ctx context.Context, service data.Service) error {
		for _, pod := range pods {
			joined, err := service.Joined(ctx, data.MemberOf(pod))
			if err != nil {
				return err
			}
			r.joined[pod.UID], news = joined, news || joined
		}
		return nil
	})
	return news, err
}

// recorder stores undo records. With lease, it refuses once the rollout is paused, frozen or ending, and
// records the call's deadline so that release waits until the change can no longer be in flight.
// Call it inside serve, where that deadline has begun to run.
func (r *Resizer) recorder(lease bool) data.Recorder {
	until := r.Now().Add(serviceTime + leaseSlack)
	return func(ctx context.Context, undo data.Undo) error {
		return r.update(ctx, func(l *ledger.Ledger, rollout *ledger.Rollout) error {
			leaving := rollout.Resize.Leaving
			if !slices.Contains(leaving.Undos, undo) {
				leaving.Undos = append(leaving.Undos, undo)
			}
			if !lease {
				return nil
			}
			if !rollout.Moving() || l.Freeze != nil {
				return wait.ErrChanged
			}
			if until.After(leaving.Calling) {
				leaving.Calling = until
			}
			return nil
		})
	}
}

// empty drives the data service, and is done once the leaving member holds no data.
func (r *Resizer) empty(ctx context.Context, d statefulsets.Decision) (wait.Verdict, error) {
	if d.Drain == nil {
		return wait.Done, nil
	}
	move, began, before := *d.Drain, time.Now(), r.rollout.Resize.Leaving.Calling
	move.Retry = r.Now().Sub(r.rollout.Resize.Leaving.Retried) >= retryEvery
	var progress data.Progress
	err := r.serve(ctx, func(ctx context.Context, service data.Service) (err error) {
		progress, err = service.Empty(ctx, move, r.recorder(true))
		return err
	})
	if err != nil {
		return wait.Verdict{}, err
	}
	if leased := !r.rollout.Resize.Leaving.Calling.Equal(before); leased || move.Retry {
		err := r.record(ctx, func(record *ledger.Resize) {
			if leased {
				record.Leaving.Calling = before // An earlier attempt's call may still be under way.
			}
			if move.Retry {
				record.Leaving.Retried = r.Now()
			}
		})
		if err != nil {
			return wait.Verdict{}, err
		}
	}
	if progress.Empty {
		return wait.Done, nil
	}
	// A large cluster's routing table is expensive to read.
	r.next = time.Now().Add(max(wait.Tick/2, 5*time.Since(began)))
	v := wait.Blocked(append(d.Blockers, d.Stalled(progress))...)
	v.Progressed = r.noteCopies(call.CopyCount{Pod: r.rollout.Resize.LeavingPod(), Copies: progress.Held})
	return v, nil
}

// noteCopies reports whether a count is a new low for its member. Nothing else is progress: a migration that
// keeps failing moves for a moment after each retry, and its count may go up and down.
func (r *Resizer) noteCopies(seen call.CopyCount) (newLow bool) {
	if seen.Copies == 0 {
		return false // A count of 0 can mean that the engine was not asked.
	}
	first := seen.Pod != r.FewestCopies.Pod
	newLow = !first && seen.Copies < r.FewestCopies.Copies
	if first || newLow {
		r.FewestCopies = seen
	}
	return newLow
}

// release undoes the temporary changes for a member that has gone or is to stay, and frees its slot.
func (r *Resizer) release(ctx context.Context) (wait.Verdict, error) {
	leaving, pod := r.rollout.Resize.Leaving, r.rollout.Resize.LeavingPod()
	if r.Now().Before(leaving.Calling) {
		return wait.Pending, nil
	}
	if !leaving.Committed {
		if err := r.unretain(ctx, leaving.Volumes); err != nil {
			return wait.Verdict{}, err
		}
	}
	if consent := "abandon:" + pod; r.rollout.Approved(consent) {
		r.Log.Warn("left changes in a data service, as approved", zap.String("rollout", r.rollout.ID), zap.Any("changes", leaving.Undos))
	} else if len(leaving.Undos) > 0 {
		err := r.serve(ctx, func(ctx context.Context, service data.Service) error {
			return service.Release(ctx, leaving.Undos, r.recorder(false))
		})
		// A service that is gone for good must not hold the sets for ever.
		if failure, ok := errors.AsType[wait.PauseError](err); ok && !r.rollout.Working() {
			failure.Blocker.Consent = consent
			failure.Blocker.Remedies = append(failure.Blocker.Remedies, status.Approve("end without clearing our exclusions of "+pod))
			return wait.Verdict{}, failure
		} else if err != nil {
			return wait.Verdict{}, err
		}
	}
	r.FewestCopies = call.CopyCount{}
	return wait.Acted, r.record(ctx, (*ledger.Resize).Left)
}
