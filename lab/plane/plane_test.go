package plane_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/lab/plane"
	"github.com/tidegate/tidegate/lab/proc"
	"github.com/tidegate/tidegate/lab/workload"
)

func TestResetRestoresThePlaneWhateverWasDoneToIt(t *testing.T) {
	ctx, all := t.Context(), metav1.ListOptions{}
	tools, err := proc.FindTools(".")
	require.NoError(t, err)
	p, err := plane.Start(ctx, t.TempDir(), tools)
	require.NoError(t, err)
	defer p.Close()
	admin, err := p.Client(plane.Admin)
	require.NoError(t, err)
	worker, err := p.Client(plane.Worker)
	require.NoError(t, err)
	_, err = worker.CoreV1().Secrets("").List(ctx, all)
	require.True(t, apierrors.IsForbidden(err), "the worker read secrets: %v", err)

	for _, crash := range []bool{false, true} {
		require.NoError(t, p.StartControllers(ctx, time.Minute))
		stubborn := workload.Edit(func(pod *corev1.PodTemplateSpec) { pod.Finalizers = []string{"example.com/never"} })
		require.NoError(t, workload.Create(ctx, admin, workload.Deployment("web", 3, workload.Namespace("shop"), stubborn)))
		require.Eventually(t, func() bool {
			pods, err := admin.CoreV1().Pods("").List(ctx, all)
			return err == nil && len(pods.Items) == 3
		}, 2*time.Minute, 100*time.Millisecond)
		require.NoError(t, admin.RbacV1().ClusterRoleBindings().Delete(ctx, "tidegate", metav1.DeleteOptions{}))
		for i := range 300 { // more than etcd's gateway sends in one reply
			bulky := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}, BinaryData: map[string][]byte{"a": make([]byte, 16<<10)}}
			_, err := admin.CoreV1().ConfigMaps("shop").Create(ctx, bulky, metav1.CreateOptions{})
			require.NoError(t, err)
		}
		if crash {
			p.KillAPIServer()
		}

		require.NoError(t, p.Reset(ctx))

		_, err = admin.CoreV1().Namespaces().Get(ctx, "shop", metav1.GetOptions{})
		assert.True(t, apierrors.IsNotFound(err), "the namespace is left: %v", err)
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			// Version 0 reads the API server's cache, as informers do.
			pods, err := worker.CoreV1().Pods("").List(ctx, metav1.ListOptions{ResourceVersion: "0"})
			require.NoError(t, err)
			assert.Empty(t, pods.Items)
		}, 2*time.Minute, 100*time.Millisecond)
	}
}
