package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/operate/roster"
)

const (
	fixTemporal = "set TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE and any TLS files or API key as the workers have them; or, with no Temporal, run: tidegate worker --dev"
	fixWorkers  = "check the workers' logs, and that TIDEGATE_TASK_QUEUE is theirs; or start one: tidegate worker"
	// pollEvery is a little more than the longest that Temporal holds a poll open.
	pollEvery = 75 * time.Second
)

func (e *exam) checkTemporal(context.Context) findings {
	q, err := e.temporal()
	if err != nil {
		return failed(fixTemporal, "%v", err)
	}
	return ok("%s has the namespace %s", q.Address, q.Namespace)
}

func checkAttributes(ctx context.Context, q roster.Queue) findings {
	// Only an administrator may see the types. Without them, the queries below must do.
	listed, _ := q.OperatorService().ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: q.Namespace})
	remove := "temporal operator search-attribute remove --namespace " + text.Shell(q.Namespace)
	var found findings
	var missing []string
	for _, name := range roster.Attributes {
		if kind, known := listed.GetCustomAttributes()[name]; known && kind != enumspb.INDEXED_VALUE_TYPE_KEYWORD {
			found = append(found, failed("remove it, and restart a worker to register it again: "+remove+" --name "+name,
				"%s has the type %s, and must be a Keyword", name, kind)...)
			continue
		}
		err := q.TryAttribute(ctx, name)
		if _, unknown := errors.AsType[*serviceerror.InvalidArgument](err); unknown {
			missing = append(missing, name)
		} else if err != nil {
			return append(found, failed("give these credentials the right to list workflows", "query the namespace %s: %v", q.Namespace, err)...)
		}
	}
	if len(missing) > 0 {
		found = append(found, failed("a worker registers them as it starts; if it may not, have an administrator run: "+q.AddAttributesCommand(missing),
			"the namespace %s lacks %s", q.Namespace, text.List(missing, len(missing)))...)
	}
	return found.or("all %d are registered", len(roster.Attributes))
}

func (e *exam) checkWorkers(ctx context.Context, q roster.Queue) findings {
	if k, err := e.cluster(); err == nil {
		if err := q.Serves(ctx, k.ID); errors.Is(err, roster.ErrOtherCluster) {
			return failed(q.Rebinding(), "%v", err)
		}
	}
	var workers []string
	for _, queue := range []struct {
		name string
		kind enumspb.TaskQueueType
	}{{q.Name, enumspb.TASK_QUEUE_TYPE_WORKFLOW}, {call.WaitQueue(q.Name), enumspb.TASK_QUEUE_TYPE_ACTIVITY}} {
		described, err := q.DescribeTaskQueue(ctx, queue.name, queue.kind)
		if err != nil {
			return unread(fmt.Errorf("describe the task queue %s: %w", queue.name, err))
		}
		if len(described.GetPollers()) == 0 {
			return failed(fixWorkers, "no worker polls the task queue %s", queue.name)
		}
		for _, poller := range described.GetPollers() {
			if time.Since(poller.GetLastAccessTime().AsTime()) < pollEvery {
				workers = append(workers, poller.GetIdentity())
			}
		}
	}
	slices.Sort(workers)
	workers = slices.Compact(workers)

	// Temporal lists a worker for minutes after its death, and only a live one answers a query.
	ctx, cancel := context.WithTimeout(ctx, roster.QueryPatience)
	defer cancel()
	_, err := q.QueryWorkflow(ctx, q.ClaimID(), "", client.QueryTypeStackTrace)
	if _, unclaimed := errors.AsType[*serviceerror.NotFound](err); unclaimed {
		return warned("restart a worker, which binds it", "something polls the task queue %s, but no worker has bound it to a cluster", q.Name)
	}
	if _, denied := errors.AsType[*serviceerror.PermissionDenied](err); denied {
		return unread(fmt.Errorf("query a worker: %w", err))
	}
	if err != nil {
		return failed(fixWorkers, "no worker answers on the task queue %s, though Temporal still lists one", q.Name)
	}
	if len(workers) == 0 {
		return ok("a worker answers on the task queue %s", q.Name)
	}
	return ok("a worker answers on the task queue %s, which was lately polled by %s", q.Name, text.List(workers, 3))
}
