package roster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidegate/tidegate/internal/api/status"
)

// QueryPatience outlasts the 5 seconds for which Temporal offers a query only to the last worker.
const QueryPatience = 8 * time.Second

// Inquirer adds to Temporal's record of rollouts what that lacks: every pause, with its age. It asks
// a workflow only when its history has grown, so a pause of days costs one query.
type Inquirer struct {
	Queue

	mu      sync.Mutex
	answers map[string]answer
}

// answer is a status, with the point in the history that it belongs to.
type answer struct {
	status status.Status
	run    string
	events int64
}

// NewInquirer returns an Inquirer that is safe for concurrent use.
func NewInquirer(queue Queue) *Inquirer {
	return &Inquirer{Queue: queue, answers: map[string]answer{}}
}

// Rollouts is Queue.Rollouts with the full status of each rollout that has a pause. One that does not
// answer keeps its recorded pause, which has no age.
func (i *Inquirer) Rollouts(ctx context.Context, limit int, since time.Time) ([]status.Status, error) {
	rollouts, err := i.Queue.Rollouts(ctx, limit, since)
	if err != nil {
		return nil, err
	}
	var group errgroup.Group
	group.SetLimit(8)
	for n, st := range rollouts {
		if len(st.Pauses) > 0 {
			group.Go(func() (err error) {
				rollouts[n], err = i.ask(ctx, st)
				return err
			})
		}
	}
	err = group.Wait()

	i.mu.Lock()
	defer i.mu.Unlock()
	maps.DeleteFunc(i.answers, func(id string, _ answer) bool {
		return !slices.ContainsFunc(rollouts, func(st status.Status) bool { return st.ID == id && len(st.Pauses) > 0 })
	})
	return rollouts, err
}

func (i *Inquirer) ask(ctx context.Context, listed status.Status) (status.Status, error) {
	info, err := i.Latest(ctx, listed.ID)
	if err != nil || !Open(info) {
		return listed, err
	}
	now := answer{run: info.GetExecution().GetRunId(), events: info.GetHistoryLength()}
	i.mu.Lock()
	last := i.answers[listed.ID]
	i.mu.Unlock()
	if last.run == now.run && last.events == now.events {
		return last.status, nil
	}

	ctx, cancel := context.WithTimeout(ctx, QueryPatience)
	defer cancel()
	if reply, err := i.QueryWorkflow(ctx, listed.ID, now.run, status.Query); err != nil || reply.Get(&now.status) != nil {
		// An earlier answer at least knows how old its pauses are.
		if last.run == now.run {
			return last.status, nil
		}
		return Recorded(info), nil
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.answers[listed.ID] = now
	return now.status, nil
}
