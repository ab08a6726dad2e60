package starter

import (
	"context"

	enumspb "go.temporal.io/api/enums/v1"

	"github.com/tidegate/tidegate/internal/operate/connect"
	"github.com/tidegate/tidegate/internal/operate/roster"
)

// server is Temporal, with the task queue of one cluster.
type server struct{ roster.Queue }

func dialTemporal(ctx context.Context) (server, error) {
	settings, err := connect.LoadSettings(ctx)
	if err != nil {
		return server{}, err
	}
	t, err := connect.DialTemporal(ctx, nil)
	return server{roster.Queue{Temporal: t, Name: settings.TaskQueue}}, err
}

// polled reports whether a worker may be there. Temporal remembers one for minutes after it has died.
func (t server) polled(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	queue, err := t.DescribeTaskQueue(ctx, t.Name, enumspb.TASK_QUEUE_TYPE_WORKFLOW)
	return err != nil || len(queue.GetPollers()) > 0
}

func (t server) noWorker() string { return "no worker polls the task queue " + t.Name }
