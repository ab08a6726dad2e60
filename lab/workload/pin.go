package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
)

// pinKey is a taint on the nodes that pods must avoid, and a label on the one that they must take.
const pinKey = "lab.tidegate.dev/pin"

// DeployOn is Deploy with the first pods all on one node. Nothing in their spec keeps them there:
// the other nodes are tainted until they are ready, which does not hold back TolerateAll.
func DeployOn(ctx context.Context, client kubernetes.Interface, node string, objects ...metav1.Object) (err error) {
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list nodes: %w", err)
	}
	defer func() {
		for _, n := range nodes.Items {
			err = errors.Join(err, EditNode(ctx, client, n.Name, func(n *corev1.Node) {
				delete(n.Labels, pinKey)
				n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == pinKey })
			}))
		}
	}()
	for _, other := range nodes.Items {
		if other.Name == node {
			continue
		}
		err := EditNode(ctx, client, other.Name, func(n *corev1.Node) {
			n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: pinKey, Effect: corev1.TaintEffectNoSchedule})
		})
		if err != nil {
			return err
		}
	}
	if err := awaitScheduler(ctx, client, node); err != nil {
		return err
	}
	return Deploy(ctx, client, objects...)
}

// awaitScheduler returns once the scheduler has seen every change to nodes so far. It sees them in
// order, so it has when it places a pod that needs a label set now.
func awaitScheduler(ctx context.Context, client kubernetes.Interface, node string) error {
	probe := Pod("scheduler-probe", CPU("0"), TolerateAll())
	probe.Spec.NodeSelector = map[string]string{pinKey: node}
	if err := EditNode(ctx, client, node, func(n *corev1.Node) { n.Labels[pinKey] = node }); err != nil {
		return err
	}
	if err := Create(ctx, client, probe); err != nil {
		return err
	}
	pods := client.CoreV1().Pods(probe.Namespace)
	err := wait.PollUntilContextCancel(ctx, pollPeriod, true, func(ctx context.Context) (bool, error) {
		pod, err := pods.Get(ctx, probe.Name, metav1.GetOptions{})
		return err == nil && pod.Spec.NodeName != "", err
	})
	if err = errors.Join(err, pods.Delete(ctx, probe.Name, *metav1.NewDeleteOptions(0))); err != nil {
		return fmt.Errorf("wait for the scheduler to see node %s: %w", node, err)
	}
	return nil
}

// EditNode changes a node, reading it again if someone else wrote first.
func EditNode(ctx context.Context, client kubernetes.Interface, name string, edit func(*corev1.Node)) error {
	patience := retry.DefaultRetry
	patience.Steps = 100
	err := retry.RetryOnConflict(patience, func() error {
		node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edit(node)
		// The worker's account may only patch. The metadata's resource version is the precondition.
		metadata, metadataErr := json.Marshal(node.ObjectMeta)
		spec, specErr := json.Marshal(node.Spec)
		if err := errors.Join(metadataErr, specErr); err != nil {
			return err
		}
		patch := fmt.Appendf(nil, `[{"op": "add", "path": "/metadata", "value": %s}, {"op": "add", "path": "/spec", "value": %s}]`, metadata, spec)
		_, err = client.CoreV1().Nodes().Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("edit node %s: %w", name, err)
	}
	return nil
}
