package node

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

const (
	// schedulerPatience is how long the scheduler has to notice by itself that a Node has gone.
	schedulerPatience = 3 * time.Second
	// wakeInterval limits the writes if the scheduler disagrees that the pods fit.
	wakeInterval = 30 * time.Second
)

// wakeScheduler taints a node for a moment if pods that fit there stay Pending. The scheduler can miss that a Node's
// deletion lets them meet their topology spread, and would then not try them again for five minutes.
func (t *task) wakeScheduler(ctx context.Context) error {
	if t.wakeSchedulerAt.IsZero() {
		t.wakeSchedulerAt = t.Now().Add(schedulerPatience)
	}
	if t.Now().Before(t.wakeSchedulerAt) {
		return nil
	}
	fitting, err := ask(t, func(f *nodes.Facts) *corev1.Node { return f.RoomForHeldBack(t.rollout, t.Workloads) })
	if fitting == nil || err != nil {
		return err
	}
	t.wakeSchedulerAt = t.Now().Add(wakeInterval)
	if _, err := t.editNode(ctx, fitting.Name, fitting.UID, func(node *corev1.Node) { mark.WakeScheduler(node, t.Rollout.ID) }); err != nil {
		return err
	}
	_, err = t.editNode(ctx, fitting.Name, fitting.UID, func(node *corev1.Node) { mark.Untarget(node, t.Rollout.ID) })
	return err
}
