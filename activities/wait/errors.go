package wait

import (
	"errors"
	"strings"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/cluster/ledgerstore"
	"github.com/tidegate/tidegate/internal/cluster/observe"
)

// ErrChanged means that the ledger no longer allows what a try set out to do. The next try finds out why.
var ErrChanged = errors.New("the ledger keeps changing under this step")

// Explain turns an error into the pause that shows it. Its Wait is set if the error may well go away by itself.
func Explain(err error) status.Blocker {
	if failure, ok := errors.AsType[PauseError](err); ok {
		return failure.Blocker
	}
	b := status.Blocker{Reason: status.Misconfigured, Message: text.Clip(strings.ReplaceAll(err.Error(), "\n", "; "), 600)}
	fix := ""
	switch {
	case errors.Is(err, observe.ErrPolicy):
		fix = "correct the policy"
	case errors.Is(err, ledgerstore.ErrNoNamespace):
		fix = "create the namespace, or set TIDEGATE_NAMESPACE"
	case errors.Is(err, ledger.ErrNewer):
		fix = "upgrade every worker"
	case errors.Is(err, ledgerstore.ErrMissing), errors.Is(err, ledgerstore.ErrDamaged):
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
func (r *Loop) backoff(err error, failures int) time.Duration {
	if errors.Is(err, ErrChanged) || errors.Is(err, observe.ErrBehind) {
		return minRest
	}
	if powerOfTwo := failures&(failures-1) == 0; powerOfTwo {
		r.Log.Warn("step failed and will be retried", zap.Error(err), zap.Int("failures", failures))
	}
	return min(100*time.Millisecond<<min(failures, 6), 3*time.Second)
}

// PauseError is an error that carries the blocker to show for it.
type PauseError struct {
	Err     error
	Blocker status.Blocker
	// Patience, if set, replaces errorPatience for a blocker that is a wait.
	Patience time.Duration
}

func (e PauseError) Error() string { return e.Err.Error() }
