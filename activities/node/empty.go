package node

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// lastChecks is done when a machine may be terminated: it has no Node, is off, or its Node is empty.
func (t *task) lastChecks(ctx context.Context, s subject) (wait.Verdict, error) {
	if s.node == nil {
		if t.isDeclinedRequest(s) {
			return wait.Done, nil
		}
		return t.checkHalt(s.Pool, s.machine.Zone)
	}
	if v, err := t.drain(ctx, s); !v.IsDone() || err != nil {
		return v, err
	}
	if s.off() {
		// Off waives every check below, so it must not come from an old reading.
		s, err := t.freshSubject(ctx, s.Machine)
		if s.off() {
			return wait.Done, err
		}
		return wait.Acted, err
	}
	out, err := ask(t, func(f *nodes.Facts) bool { return f.OutOfBalancers(s.node) })
	if !out || err != nil {
		return wait.Verdict{Progressed: true, Awaits: "load balancers get their time to stop sending traffic to the node"}, err
	}
	return t.checkEmpty(ctx, s)
}

// checkEmpty is done when the API server itself, and not the cache, shows the node closed and with no pod that must move.
func (t *task) checkEmpty(ctx context.Context, s subject) (wait.Verdict, error) {
	pods, err := t.podsOn(ctx, s.node.Name)
	if err != nil {
		return wait.Verdict{}, err
	}
	node, err := t.Kube.CoreV1().Nodes().Get(ctx, s.node.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return wait.Verdict{}, fmt.Errorf("read node %s: %w", s.node.Name, err)
	}
	if err != nil || node.UID != s.node.UID || !node.Spec.Unschedulable || !mark.HeldBy(node, t.owner()) {
		return wait.Pending, nil
	}
	s.node = node
	var mustMove, endingWithNode []*corev1.Pod
	err = t.decide(func(f *nodes.Facts) {
		rules := f.Rules(t.rollout)
		for _, pod := range pods {
			if rules.EndsWithNode(node, pod) {
				endingWithNode = append(endingWithNode, pod)
			} else if eviction.MustMove(pod) {
				mustMove = append(mustMove, pod)
			}
		}
	})
	if len(mustMove) > 0 || err != nil {
		return wait.Pending, err
	}
	if v, err := t.detach(s); !v.IsDone() || err != nil {
		return v, err
	}
	return t.evictLast(ctx, s, endingWithNode)
}

// podsOn asks the API server itself for a node's pods.
func (t *task) podsOn(ctx context.Context, node string) ([]*corev1.Pod, error) {
	list, err := t.Kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()})
	if err != nil {
		return nil, fmt.Errorf("list the pods on %s: %w", node, err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = snapshot.Trim(&list.Items[i]).(*corev1.Pod)
	}
	return pods, nil
}

// evictLast is done once the pods that stay on the node may end with it.
func (t *task) evictLast(ctx context.Context, s subject, pods []*corev1.Pod) (wait.Verdict, error) {
	if len(pods) == 0 {
		return wait.Done, nil
	}
	d, _ := t.draining(s)
	batch, err := ask(t, func(f *nodes.Facts) nodes.Batch { return f.LastEvictions(d, pods) })
	if err != nil {
		return wait.Verdict{}, err
	}
	if len(batch.Evict) == 0 {
		return wait.DoneUnless(batch.Blockers), nil
	}
	err = t.carryOut(ctx, batch)
	refused := slices.ContainsFunc(batch.Evict, func(pod *corev1.Pod) bool { return !t.evictor.Evicted()[pod.UID] })
	if refused {
		return wait.Acted, err
	}
	return wait.Done, err
}
