package events

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func TestAPauseIsToldInTheNamespaceOfWhatCausesIt(t *testing.T) {
	b := snaptest.New()
	b.StatefulSet("shop/db", []string{"n0"})
	b.PDB("shop/db", "app=db")
	b.Pod("bank/clone", "n0", snaptest.OwnedBy("example.com/v1", "CloneSet", "main"))
	b.Pod("closed/job", "n0")
	kube := fake.NewSimpleClientset()
	kube.PrependReactor("create", "events", func(action k8stesting.Action) (bool, runtime.Object, error) {
		return action.GetNamespace() == "closed", nil, apierrors.NewForbidden(corev1.Resource("events"), "", assert.AnError)
	})
	told := func(namespace string) (lines []string) {
		list, err := kube.CoreV1().Events(namespace).List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		for _, e := range list.Items {
			lines = append(lines, string(e.InvolvedObject.UID)+" "+e.Reason+": "+e.Message)
		}
		return lines
	}
	s := state{ledger: ledger.New(), rollouts: []status.Status{{ID: "web", Pauses: []status.Pause{
		{
			Reason: status.PDBBlocked, Node: "n0", Objects: []string{"poddisruptionbudget/shop/db", "pod/shop/gone"}, Message: "it has no room",
			Remedies: []status.Remedy{status.Skip("n0"), {Text: "relax it"}},
		},
		{Reason: status.PodsNotReady, Objects: []string{"cloneset/bank/main", "pod/closed/job"}, Message: "closed/job is not ready"},
	}}}}

	w, now := newWriter(kube.CoreV1()), time.Now()
	require.ErrorContains(t, w.write(t.Context(), w.due(s, b.Cluster, now)), "pod/closed/job")
	assert.Equal(t, []string{"PodDisruptionBudget/shop/db PDBBlocked: Rollout web is paused on the node n0: it has no room. To end this, relax it"}, told("shop"))
	assert.Equal(t, []string{
		"CloneSet/bank/main PodsNotReady: Rollout web is paused because of this, among others; the cluster's operators can see why",
	}, told("bank"))
	assert.Empty(t, w.due(s, b.Cluster, now.Add(time.Second)))

	s.rollouts = nil
	require.Error(t, w.write(t.Context(), w.due(s, b.Cluster, now)))
	assert.Contains(t, told("shop"), "PodDisruptionBudget/shop/db Unblocked: Rollout web is no longer paused because of this")
}
