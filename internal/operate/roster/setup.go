package roster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
)

const clusterMemo = "cluster"

// ErrOtherCluster is wrapped when the task queue is bound to another cluster.
var ErrOtherCluster = errors.New("serves the cluster")

// Attributes are the Keyword search attributes that rollouts need.
var Attributes = []string{status.PhaseAttribute, status.ReasonAttribute, status.RolloutAttribute, status.ClusterAttribute}

// AddAttributesCommand returns the command with which an administrator registers search attributes.
func (q Queue) AddAttributesCommand(names []string) string {
	command, flags := "temporal operator search-attribute create", " --name %s --type Keyword"
	if q.onCloud() {
		command, flags = "tcld namespace search-attributes add", " --search-attribute %s=Keyword"
	}
	command += " --namespace " + text.Shell(q.Namespace)
	for _, name := range names {
		command += fmt.Sprintf(flags, name)
	}
	return command
}

// onCloud reports whether the address is one of Temporal Cloud's: a namespace's or a region's.
func (q Queue) onCloud() bool {
	host, _, _ := strings.Cut(strings.ToLower(q.Address), ":")
	return strings.HasSuffix(host, ".tmprl.cloud") || strings.HasSuffix(host, ".api.temporal.io")
}

// TryAttribute says why a search attribute cannot be used, or nil if it can. It makes a query, which
// needs none of the administrator's rights that Temporal Cloud keeps from a worker.
func (q Queue) TryAttribute(ctx context.Context, name string) error {
	_, err := q.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Namespace: q.Namespace, Query: name + " = ''"})
	return err
}

// ClaimID is the ID of the workflow that binds the task queue to a cluster.
func (q Queue) ClaimID() string { return "tidegate-queue:" + q.Name }

// Claim binds the task queue to a cluster, unless it serves another. The claim is a workflow that
// never ends, because Temporal lets only one of an ID be open.
func (q Queue) Claim(ctx context.Context, cluster string) error {
	_, err := q.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: q.ClaimID(), TaskQueue: q.Name, WorkflowIDConflictPolicy: enumspb.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		Memo:          map[string]any{clusterMemo: cluster},
		StaticSummary: "Binds this task queue to one cluster; it is meant to stay open",
	}, call.ClaimWorkflow)
	if err != nil {
		return fmt.Errorf("claim the task queue %s: %w", q.Name, err)
	}
	err = q.Serves(ctx, cluster)
	if errors.Is(err, ErrOtherCluster) {
		return fmt.Errorf("%w; %s", err, q.Rebinding())
	}
	return err
}

// Serves returns nil if the task queue is bound to this cluster, or to none.
func (q Queue) Serves(ctx context.Context, cluster string) error {
	claim, err := q.Latest(ctx, q.ClaimID())
	if err != nil || !Open(claim) {
		return err
	}
	if served := Decoded[string](claim.GetMemo().GetFields()[clusterMemo]); served != cluster {
		return fmt.Errorf("the task queue %s %w %s, and this is %s", q.Name, ErrOtherCluster, served, cluster)
	}
	return nil
}

// Rebinding is the remedy for ErrOtherCluster.
func (q Queue) Rebinding() string {
	return "set another TIDEGATE_TASK_QUEUE or, if that cluster is gone, run: temporal workflow terminate -w " + text.Shell(q.ClaimID())
}
