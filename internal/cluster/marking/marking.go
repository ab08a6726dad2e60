// Package marking writes to Nodes without overwriting what others have written.
package marking

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/cluster/ledgerstore"
)

// EditNode reads a node, changes it and writes the difference on condition that nobody else has
// written meanwhile. It returns nil if the node is gone. An empty uid accepts any node of the name.
func EditNode(ctx context.Context, kube kubernetes.Interface, name string, uid types.UID, edit func(*corev1.Node) error) (*corev1.Node, error) {
	nodes := kube.CoreV1().Nodes()
	for {
		before, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && uid != "" && before.UID != uid {
			return nil, nil
		}
		if err != nil {
			return nil, fmt.Errorf("read node %s: %w", name, err)
		}
		after := before.DeepCopy()
		if err := edit(after); err != nil || SameNode(before, after) {
			return before, err
		}
		patch, err := nodePatch(before, after)
		if err != nil {
			return nil, fmt.Errorf("patch node %s: %w", name, err)
		}
		after, err = nodes.Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		if err == nil {
			return after, nil
		}
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("patch node %s: %w", name, err)
		}
	}
}

// SameNode compares the parts of a node that we edit.
func SameNode(a, b *corev1.Node) bool {
	return maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) && equality.Semantic.DeepEqual(a.Spec, b.Spec)
}

// nodePatch always holds the resource version, which the API server takes as a precondition.
func nodePatch(before, after *corev1.Node) ([]byte, error) {
	var versions [2][]byte
	for i, node := range []*corev1.Node{before, after} {
		part := corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: node.Labels, Annotations: node.Annotations}, Spec: node.Spec}
		if node == after {
			part.ResourceVersion = before.ResourceVersion
		}
		var err error
		versions[i], err = json.Marshal(part)
		if err != nil {
			return nil, err
		}
	}
	return strategicpatch.CreateTwoWayMergePatch(versions[0], versions[1], corev1.Node{})
}

// Infallible adapts an edit that cannot fail.
func Infallible(edit func(*corev1.Node)) func(*corev1.Node) error {
	return func(node *corev1.Node) error {
		edit(node)
		return nil
	}
}

// EditNodes edits many nodes for as long as the ledger allows it, and returns the highest resource
// version among them. The ledger is read after each node, so an attempt that Temporal has given up on
// cannot overwrite the marks of a later stage or rollout.
func EditNodes(ctx context.Context, kube kubernetes.Interface, store *ledgerstore.Store, names []string, allowed func(*ledger.Ledger) bool, edit func(*corev1.Node)) (version string, err error) {
	guarded := func(node *corev1.Node) error {
		edited := node.DeepCopy()
		edit(edited)
		if SameNode(node, edited) {
			return nil
		}
		l, err := store.Read(ctx)
		if err == nil && allowed(l) {
			*node = *edited
		}
		return err
	}
	var highest ledger.Ledger
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(16)
	for _, name := range names {
		group.Go(func() error {
			node, err := EditNode(ctx, kube, name, "", guarded)
			if node != nil {
				mu.Lock()
				defer mu.Unlock()
				highest.RequireNodeVersion(node.ResourceVersion)
			}
			return err
		})
	}
	err = group.Wait()
	return highest.NodeVersion, err
}
