package roster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
)

// revision tells apart the releases whose workers must not take tasks side by side. Raise it when a release's
// workflows act on a field of an activity's result or of a signal that the release before ignores. If the earlier
// workflow code were given such a field, the later code could not replay what it did.
const revision = 3

const identityPrefix, revisionSeparator = "tidegate@", "#"

// Identity is the name under which Temporal lists a worker of this release.
func Identity(host string, pid int) string {
	return fmt.Sprintf("%s%s/%d%s%d", identityPrefix, host, pid, revisionSeparator, revision)
}

// revisionOf reads an identity. Those of the first revision have no number.
func revisionOf(identity string) int {
	_, suffix, _ := strings.Cut(identity, revisionSeparator)
	if number, err := strconv.Atoi(suffix); err == nil {
		return number
	}
	return 1
}

// EarlierWorkers names the workers of earlier revisions that Temporal lists, which it does for minutes after they
// have stopped. It names none once a worker of this revision has taken over.
func (q Queue) EarlierWorkers(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	described, err := q.DescribeTaskQueue(ctx, q.Name, enumspb.TASK_QUEUE_TYPE_WORKFLOW)
	if err != nil {
		return nil, fmt.Errorf("describe the task queue %s: %w", q.Name, err)
	}
	var identities []string
	for _, poller := range described.GetPollers() {
		identities = append(identities, poller.GetIdentity())
	}
	return earlierOf(identities), nil
}

func earlierOf(identities []string) (earlier []string) {
	for _, identity := range slices.Sorted(slices.Values(identities)) {
		if !strings.HasPrefix(identity, identityPrefix) {
			continue
		}
		if revisionOf(identity) >= revision {
			return nil
		}
		earlier = append(earlier, identity)
	}
	return earlier
}

// Answered reports whether some worker answers a query, which only a live one does.
func (q Queue) Answered(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, QueryPatience)
	defer cancel()
	_, err := q.QueryWorkflow(ctx, q.ClaimID(), "", client.QueryTypeStackTrace)
	_, refusedByWorker := errors.AsType[*serviceerror.QueryFailed](err)
	return err == nil || refusedByWorker
}
