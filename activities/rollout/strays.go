package rollout

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/cluster/drain"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// StrayPods returns, by rollout, the outgoing pods that no hold accounts for. A patch that lands after its hold has been
// undone leaves one, and so does a person who stops the wait for an undo.
func (r *Steps) StrayPods(l *ledger.Ledger) map[string][]*corev1.Pod {
	strays := map[string][]*corev1.Pod{}
	r.Cache.Read(func(c *snapshot.Cluster) {
		for _, pod := range c.Outgoing() {
			marks, _ := mark.Outgoing(pod)
			// A pod whose Node has gone only looks ready, and its ReplicaSet would keep it in place of the successor.
			running := pod.DeletionTimestamp == nil && c.Node(pod.Spec.NodeName) != nil
			if running && !l.ExpectsOutgoing(pod.Spec.NodeName) {
				strays[marks.Rollout] = append(strays[marks.Rollout], pod)
			}
		}
	})
	return strays
}

// PutBackStrays returns a rollout's stray pods to their ReplicaSets.
func (r *Steps) PutBackStrays(ctx context.Context, id string) error {
	pods := r.StrayPods(ledger.New())[id]
	if len(pods) == 0 {
		return nil
	}
	// A hold is recorded before its pod is patched, so the ledger is read after the pods.
	l, err := r.LedgerStore.Read(ctx)
	if err != nil {
		return err
	}
	return drain.PutBack(ctx, r.Kube, slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return l.ExpectsOutgoing(pod.Spec.NodeName) }))
}
