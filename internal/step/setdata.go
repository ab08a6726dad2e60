package step

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/data"
	"github.com/tidegate/tidegate/internal/data/connect"
	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/resize"
	"github.com/tidegate/tidegate/internal/status"
	"github.com/tidegate/tidegate/internal/text"
)

const (
	// serviceTime bounds one call of a data service, which makes several requests.
	serviceTime = 40 * time.Second
	// retryEvery is how often a failed migration is started again.
	retryEvery = time.Minute
)

// serviceError is a failure of a data service, with the pause that shows it.
type serviceError struct {
	error
	blocker status.Blocker
}

// serve calls the rollout's data service.
func (z *resizer) serve(ctx context.Context, call func(context.Context, data.Service) error) error {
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
		service, err = connect.Open(ctx, z.Kube.CoreV1().Secrets(z.Namespace), described)
	}
	if err == nil {
		bounded, cancel := context.WithTimeout(ctx, serviceTime)
		defer cancel()
		err = call(bounded, service)
	}
	if err == nil || errors.Is(err, errChanged) {
		return err
	}
	z.next = time.Now().Add(max(tick, time.Since(began)))
	err = fmt.Errorf("the data service %s: %w", name, err)
	b := status.Blocker{
		Reason: status.DataMigrationStalled, Objects: []string{"dataservice/" + name}, Wait: true, Message: text.Clip(err.Error(), 800),
		Remedies: []status.Remedy{status.Fix("bring the service back, or mend what it names")},
	}
	if errors.Is(err, data.ErrMisconfigured) {
		b.Reason, b.Wait, b.Remedies = status.Misconfigured, false, []status.Remedy{status.Fix("correct the policy or the Secret")}
	}
	return serviceError{err, b}
}

// askJoined reports whether any of the new pods has joined the data service since it was last asked.
func (z *resizer) askJoined(ctx context.Context, pods []*corev1.Pod) (news bool, err error) {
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
func (z *resizer) recorder(lease bool) data.Recorder {
	return func(ctx context.Context, undo data.Undo) error {
		return z.update(ctx, func(book *hold.Book, rollout *hold.Rollout) error {
			leaving := rollout.Resize.Leaving
			if !slices.Contains(leaving.Undos, undo) {
				leaving.Undos = append(leaving.Undos, undo)
			}
			if !lease {
				return nil
			}
			if !rollout.Moving() || book.Freeze != nil {
				return errChanged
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
func (z *resizer) empty(ctx context.Context, d resize.Decision) (verdict, error) {
	if d.Drain == nil {
		return done, nil
	}
	move, began, before := *d.Drain, time.Now(), z.rollout.Resize.Leaving.Calling
	move.Retry = time.Since(z.rollout.Resize.Leaving.Retried) >= retryEvery
	var progress data.Progress
	err := z.serve(ctx, func(ctx context.Context, service data.Service) (err error) {
		progress, err = service.Empty(ctx, move, z.recorder(true))
		return err
	})
	if err != nil {
		return verdict{}, err
	}
	if leased := !z.rollout.Resize.Leaving.Calling.Equal(before); leased || move.Retry {
		err := z.record(ctx, func(record *hold.Resize) {
			if leased {
				record.Leaving.Calling = before // An earlier attempt's call may still be under way.
			}
			if move.Retry {
				record.Leaving.Retried = time.Now().UTC()
			}
		})
		if err != nil {
			return verdict{}, err
		}
	}
	if progress.Empty {
		return done, nil
	}
	// A large cluster's routing table is dear to read.
	z.next = time.Now().Add(max(tick/2, 5*time.Since(began)))
	v := blocked(append(d.Blockers, d.Stalled(progress))...)
	// Only a new low is progress: a migration that keeps failing moves for a moment after each retry, and
	// its count may go up and down. A 0 may mean that the engine was not asked.
	if progress.Held > 0 && (z.held == 0 || progress.Held < z.held) {
		v.progressed, z.held = z.held > 0, progress.Held
	}
	return v, nil
}

// release undoes the temporary changes for a member that has gone or is to stay, and frees its slot.
func (z *resizer) release(ctx context.Context) (verdict, error) {
	leaving, pod := z.rollout.Resize.Leaving, z.rollout.Resize.LeavingPod()
	if time.Now().Before(leaving.Calling) {
		return pending, nil
	}
	if !leaving.Committed {
		if err := z.unretain(ctx, leaving.Volumes); err != nil {
			return verdict{}, err
		}
	}
	if consent := "abandon:" + pod; z.rollout.Approved(consent) {
		z.Log.Warn("left changes in a data service, as approved", zap.String("rollout", z.rollout.ID), zap.Any("changes", leaving.Undos))
	} else if len(leaving.Undos) > 0 {
		err := z.serve(ctx, func(ctx context.Context, service data.Service) error {
			return service.Release(ctx, leaving.Undos, z.recorder(false))
		})
		// A service that is gone for good must not hold the sets for ever.
		if failure, ok := errors.AsType[serviceError](err); ok && !z.rollout.Working() {
			failure.blocker.Consent = consent
			failure.blocker.Remedies = append(failure.blocker.Remedies, status.Approve("end without clearing our exclusions of "+pod))
			return verdict{}, failure
		} else if err != nil {
			return verdict{}, err
		}
	}
	z.held = 0
	return acted, z.record(ctx, (*hold.Resize).Left)
}
