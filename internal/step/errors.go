package step

import (
	"errors"
	"strings"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/ledger"
	"github.com/tidegate/tidegate/internal/observe"
	"github.com/tidegate/tidegate/internal/pool"
	"github.com/tidegate/tidegate/internal/status"
	"github.com/tidegate/tidegate/internal/text"
)

// errChanged means that the ledger no longer allows what a try set out to do. The next try finds out why.
var errChanged = errors.New("the ledger keeps changing under this step")

// fatal reports whether an error ends the rollout. Every other one is retried, and shown meanwhile.
func fatal(err error) bool {
	_, bad := errors.AsType[observe.SpecError](err)
	return bad
}

// explain turns an error into the pause that shows it. Wait marks one that may well pass unseen.
func explain(err error) status.Blocker {
	if failure, ok := errors.AsType[serviceError](err); ok {
		return failure.blocker
	}
	b := status.Blocker{Reason: status.Misconfigured, Message: text.Clip(strings.ReplaceAll(err.Error(), "\n", "; "), 600)}
	fix := ""
	switch {
	case errors.Is(err, observe.ErrPolicy):
		fix = "correct the policy"
	case errors.Is(err, ledger.ErrNoNamespace):
		fix = "create the namespace, or set TIDEGATE_NAMESPACE"
	case errors.Is(err, hold.ErrNewer):
		fix = "upgrade every worker"
	case errors.Is(err, ledger.ErrMissing), errors.Is(err, ledger.ErrDamaged):
		b.Remedies = []status.Remedy{{Text: "run tidegate cleanup with a rollout's ID, which rebuilds the ledger from the marks on nodes and undoes the open rollouts"}}
		return b
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		fix = "give the worker that permission"
	case errors.Is(err, pool.ErrRefused):
		fix = "clear the cause that the refusal names"
	default:
		b.Reason, b.Wait, fix = status.Unavailable, !errors.Is(err, observe.ErrStale), "restore the worker's access"
	}
	b.Remedies = []status.Remedy{status.Fix(fix)}
	return b
}

// backoff returns how long to rest after a run of failures.
func (r *Runner) backoff(err error, failures int) time.Duration {
	if errors.Is(err, errChanged) || errors.Is(err, observe.ErrBehind) {
		return minRest
	}
	if failures&(failures-1) == 0 {
		r.Log.Warn("step failed and will be retried", zap.Error(err), zap.Int("failures", failures))
	}
	return min(100*time.Millisecond<<min(failures, 6), 3*time.Second)
}
