package drain

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
)

// Seal makes nodes report that they have room for no pod, which keeps away even those that tolerate every taint. It needs
// no undoing: a kubelet puts the true number back with its next status, within ten seconds by default.
func Seal(ctx context.Context, client kubernetes.Interface, nodes []string) error {
	var group errgroup.Group
	group.SetLimit(parallel)
	for _, name := range nodes {
		group.Go(func() error {
			_, err := client.CoreV1().Nodes().PatchStatus(ctx, name, []byte(`{"status":{"allocatable":{"pods":"0"}}}`))
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("close node %s to pods that tolerate its taints: %w", name, err)
			}
			return nil
		})
	}
	return group.Wait()
}
