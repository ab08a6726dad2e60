package worker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tidegate/tidegate/internal/call"
	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/status"
	"github.com/tidegate/tidegate/internal/text"
)

const clusterMemo = "cluster"

// checkLedger refuses a ledger that a later release wrote. Any other trouble with it is shown as a pause.
func (p *process) checkLedger(ctx context.Context) error {
	if _, err := p.runner.Ledger.Read(ctx); errors.Is(err, hold.ErrNewer) {
		return err
	}
	return nil
}

// claimQueue binds the task queue to this cluster, unless it serves another. The claim is a
// workflow that never ends, because Temporal lets only one of an ID be open.
func (p *process) claimQueue(ctx context.Context) error {
	queue := p.settings.TaskQueue
	id := "tidegate-queue:" + queue
	_, err := p.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: id, TaskQueue: queue, WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		Memo:          map[string]any{clusterMemo: p.cluster},
		StaticSummary: "Binds this task queue to one cluster; it is meant to stay open",
	}, call.ClaimWorkflow)
	if err != nil {
		return fmt.Errorf("claim the task queue %s: %w", queue, err)
	}
	claim, err := p.temporal.DescribeWorkflowExecution(ctx, id, "")
	var served string
	if err == nil {
		err = converter.GetDefaultDataConverter().FromPayload(claim.GetWorkflowExecutionInfo().GetMemo().GetFields()[clusterMemo], &served)
	}
	if err != nil {
		return fmt.Errorf("read the claim on the task queue %s: %w", queue, err)
	}
	if served != p.cluster {
		return fmt.Errorf("the task queue %s serves the cluster %s, and this is %s; set another TIDEGATE_TASK_QUEUE or, if that cluster is gone, run: temporal workflow terminate -w %s",
			queue, served, p.cluster, text.Shell(id))
	}
	return nil
}

// registerAttributes adds the search attributes that are missing, and waits until they can be used.
func (p *process) registerAttributes(ctx context.Context) error {
	for _, name := range []string{status.PhaseAttribute, status.ReasonAttribute, status.RolloutAttribute, status.ClusterAttribute} {
		// A query needs no administrator's rights, which Temporal Cloud does not give a worker.
		usable := func(ctx context.Context) (bool, error) {
			_, err := p.temporal.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Namespace: p.temporal.Namespace, Query: name + " = ''"})
			return err == nil, nil
		}
		if ok, _ := usable(ctx); ok {
			continue
		}
		_, err := p.temporal.OperatorService().AddSearchAttributes(ctx, &operatorservice.AddSearchAttributesRequest{
			Namespace: p.temporal.Namespace, SearchAttributes: map[string]enums.IndexedValueType{name: enums.INDEXED_VALUE_TYPE_KEYWORD},
		})
		patience := 30 * time.Second
		if _, denied := errors.AsType[*serviceerror.PermissionDenied](err); denied {
			patience = time.Second
		}
		// An error may only mean that another worker was adding it at the same moment.
		if waitErr := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, patience, true, usable); waitErr != nil {
			return fmt.Errorf("register the Keyword search attribute %s in the Temporal namespace %s, which an administrator may have to do: %s",
				name, p.temporal.Namespace, strings.ReplaceAll(errors.Join(err, waitErr).Error(), "\n", "; "))
		}
	}
	return nil
}
