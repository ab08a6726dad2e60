package statefulset

import (
	"github.com/tidegate/tidegate/activities/wait"

	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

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

// serve calls the rollout's data service.
func (z *Resizer) serve(ctx context.Context, call func(context.Context, data.Service) error) error {
	p, err := z.Policy()
	if err != nil {
		return err
	}
	name, began := z.rollout.Spec.DataService, time.Now()
	described, err := p.DataService(name)
	if err != nil {
		err = fmt.Errorf("%w: %w", data.ErrMisconfigured, err)
	}
	var service data.Service
	if err == nil {
		service, err = dataservice.Open(ctx, z.Kube.CoreV1().Secrets(z.Namespace), described)
	}
	if err == nil {
		bounded, cancel := context.WithTimeout(ctx, serviceTime)
		defer cancel()
		err = call(bounded, service)
	}
	if err == nil || errors.Is(err, wait.ErrChanged) {
		return err
	}
	z.next = time.Now().Add(max(wait.Tick, time.Since(began)))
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
func (z *Resizer) askJoined(ctx context.Context, pods []*corev1.Pod) (news bool, err error) {
	if len(pods) == 0 {
		return false, nil
	}
	err = z.serve(ctx, func(ctx context.Context, service data.Service) error {
		for _, pod := range pods {
			joined, err := service.Joined(ctx, data.MemberOf(pod))
			if err != nil {
				return err
			}
			z.joined[pod.UID], news = joined, news || joined
		}
		return nil
	})
	return news, err
}

// recorder stores undo records. With a lease, it refuses once the rollout may start nothing, and keeps
// the release waiting until the change can no longer be under way.
func (z *Resizer) recorder(lease bool) data.Recorder {
	return func(ctx context.Context, undo data.Undo) error {
		return z.update(ctx, func(l *ledger.Ledger, rollout *ledger.Rollout) error {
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
			deadline, _ := ctx.Deadline()
			if until := deadline.Add(leaseSlack).UTC(); until.After(leaving.Calling) {
				leaving.Calling = until
			}
			return nil
		})
	}
}

// empty is done if the leaving member holds no data at this moment.
func (z *Resizer) empty(ctx context.Context, d statefulsets.Decision) (wait.Verdict, error) {
	if d.Drain == nil {
		return wait.Done, nil
	}
	move, began, before := *d.Drain, time.Now(), z.rollout.Resize.Leaving.Calling
	move.Retry = time.Since(z.rollout.Resize.Leaving.Retried) >= retryEvery
	var progress data.Progress
	err := z.serve(ctx, func(ctx context.Context, service data.Service) (err error) {
		progress, err = service.Empty(ctx, move, z.recorder(true))
		return err
	})
	if err != nil {
		return wait.Verdict{}, err
	}
	if leased := !z.rollout.Resize.Leaving.Calling.Equal(before); leased || move.Retry {
		err := z.record(ctx, func(record *ledger.Resize) {
			if leased {
				record.Leaving.Calling = before // An earlier attempt's call may still be under way.
			}
			if move.Retry {
				record.Leaving.Retried = time.Now().UTC()
			}
		})
		if err != nil {
			return wait.Verdict{}, err
		}
	}
	if progress.Empty {
		return wait.Done, nil
	}
	// A large cluster's routing table is dear to read.
	z.next = time.Now().Add(max(wait.Tick/2, 5*time.Since(began)))
	v := wait.Blocked(append(d.Blockers, d.Stalled(progress))...)
	// Only a new low is progress: a migration that keeps failing moves for a moment after each retry, and
	// its count may go up and down. A 0 may mean that the engine was not asked.
	if progress.Held > 0 && (z.held == 0 || progress.Held < z.held) {
		v.Progressed, z.held = z.held > 0, progress.Held
	}
	return v, nil
}

// release undoes the temporary changes for a member that has gone or is to stay, and frees its slot.
func (z *Resizer) release(ctx context.Context) (wait.Verdict, error) {
	leaving, pod := z.rollout.Resize.Leaving, z.rollout.Resize.LeavingPod()
	if time.Now().Before(leaving.Calling) {
		return wait.Pending, nil
	}
	if !leaving.Committed {
		if err := z.unretain(ctx, leaving.Volumes); err != nil {
			return wait.Verdict{}, err
		}
	}
	if consent := "abandon:" + pod; z.rollout.Approved(consent) {
		z.Log.Warn("left changes in a data service, as approved", zap.String("rollout", z.rollout.ID), zap.Any("changes", leaving.Undos))
	} else if len(leaving.Undos) > 0 {
		err := z.serve(ctx, func(ctx context.Context, service data.Service) error {
			return service.Release(ctx, leaving.Undos, z.recorder(false))
		})
		// A service that is gone for good must not hold the sets for ever.
		if failure, ok := errors.AsType[wait.PauseError](err); ok && !z.rollout.Working() {
			failure.Blocker.Consent = consent
			failure.Blocker.Remedies = append(failure.Blocker.Remedies, status.Approve("end without clearing our exclusions of "+pod))
			return wait.Verdict{}, failure
		} else if err != nil {
			return wait.Verdict{}, err
		}
	}
	z.held = 0
	return wait.Acted, z.record(ctx, (*ledger.Resize).Left)
}
