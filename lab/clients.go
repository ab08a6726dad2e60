package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/plane"
)

const (
	adminKubeconfig  = "kubeconfig"
	workerKubeconfig = "worker.kubeconfig"
	temporalConfig   = "temporal.toml"
)

func (l *Lab) writeClientFiles() error {
	err := errors.Join(
		l.Plane.WriteKubeconfig(l.path(adminKubeconfig), plane.Admin),
		l.Plane.WriteKubeconfig(l.path(workerKubeconfig), plane.Worker),
		os.WriteFile(l.path(temporalConfig), nil, 0o600),
	)
	if err != nil {
		return fmt.Errorf("write the clients' settings: %w", err)
	}
	return nil
}

// Env returns the variables, as KEY=VALUE, that point tidegate, kubectl, temporal and the AWS SDK
// at this lab and away from the user's own settings. The cluster's user is its administrator.
func (l *Lab) Env() []string { return l.env(adminKubeconfig) }

func (l *Lab) env(kubeconfig string) []string {
	return append(cloud.Env(l.AWSEndpoint),
		"KUBECONFIG="+l.path(kubeconfig),
		"KUBECACHEDIR="+l.path("kubecache"),
		"TEMPORAL_ADDRESS="+l.TemporalServer.Address(),
		"TEMPORAL_NAMESPACE="+l.config.Namespace,
		"TEMPORAL_CONFIG_FILE="+l.path(temporalConfig),
		"TIDEGATE_TASK_QUEUE="+TaskQueue,
	)
}

// signalled reports whether a recent workflow has received a signal whose payload contains text.
func (l *Lab) signalled(ctx context.Context, signal, text string) bool {
	// One page is enough: the list begins with the workflows that are running.
	list, err := l.Temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{})
	if err != nil {
		return false
	}
	for _, run := range list.GetExecutions() {
		history := l.Temporal.GetWorkflowHistory(ctx, run.GetExecution().GetWorkflowId(), run.GetExecution().GetRunId(),
			false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		for history.HasNext() {
			event, err := history.Next()
			if err != nil {
				break
			}
			received := event.GetWorkflowExecutionSignaledEventAttributes()
			if received.GetSignalName() == signal && slices.ContainsFunc(received.GetInput().GetPayloads(), func(p *commonpb.Payload) bool {
				return bytes.Contains(p.GetData(), []byte(text))
			}) {
				return true
			}
		}
	}
	return false
}
