package test_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/plane"
	"github.com/tidegate/tidegate/lab/workload"
)

// podEdit changes a copy of a pod, from which a patch is then made.
type podEdit func(*corev1.Pod)

// tryPodEdits sends the edits as one strategic merge patch, in a dry run.
func tryPodEdits(l *labtest.Lab, as kubernetes.Interface, pod corev1.Pod, edits ...podEdit) error {
	edited := pod.DeepCopy()
	for _, edit := range edits {
		edit(edited)
	}
	before, _ := json.Marshal(pod)
	after, _ := json.Marshal(edited)
	patch, err := strategicpatch.CreateTwoWayMergePatch(before, after, pod)
	if err != nil {
		return fmt.Errorf("make the patch: %w", err)
	}
	_, err = as.CoreV1().Pods(pod.Namespace).Patch(l.Context(), pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func TestAWorkerMayOnlyMakeAPodOutgoingAndPutItBack(t *testing.T) {
	const hashLabel, hashAnnotation, outgoingAnnotation = "pod-template-hash", "tidegate.dev/pod-template-hash", "tidegate.dev/outgoing"
	t.Parallel()
	l := labtest.New(t, labtest.Options{Nodes: 1})
	dryRun := []string{metav1.DryRunAll}
	owned := workload.Edit(func(pod *corev1.PodTemplateSpec) {
		pod.Annotations = map[string]string{"team": "shop"}
	})
	l.Deploy(workload.Deployment("web", 1, owned), workload.Deployment("plain", 1),
		workload.StatefulSet("data", 1, workload.Edit(func(pod *corev1.PodTemplateSpec) { pod.Labels[hashLabel] = "abc" })))
	pod := l.Pods("web")[0]
	hash := pod.Labels[hashLabel]
	deployment, err := l.Kube.AppsV1().Deployments(pod.Namespace).Get(l.Context(), "web", metav1.GetOptions{})
	require.NoError(t, err)

	addOwner := func(owner metav1.OwnerReference) podEdit {
		return func(p *corev1.Pod) { p.OwnerReferences = append(p.OwnerReferences, owner) }
	}
	web := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "web", UID: deployment.UID}
	other := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "other", UID: "other"}
	makeOutgoing := func(p *corev1.Pod) {
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, outgoingAnnotation, "replace-web")
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, hashAnnotation, p.Labels[hashLabel])
		delete(p.Labels, hashLabel)
		addOwner(web)(p)
	}
	putBack := func(p *corev1.Pod) {
		p.Labels[hashLabel] = hash
		delete(p.Annotations, outgoingAnnotation)
		delete(p.Annotations, hashAnnotation)
		p.OwnerReferences = p.OwnerReferences[:len(p.OwnerReferences)-1]
	}
	newImage := func(p *corev1.Pod) { p.Spec.Containers[0].Image = "other" }
	// The API server loads a policy up to a second after it is written.
	awaitConfined := func(account kubernetes.Interface) {
		l.Eventually(func(t *assert.CollectT) {
			assert.ErrorContains(t, tryPodEdits(l, account, pod, newImage), "may not change a pod's spec")
		})
	}

	labWorker, err := l.Plane.Client(plane.Worker)
	require.NoError(t, err)
	awaitConfined(labWorker)

	// From here on the objects are the chart's, in a namespace that the plain manifest does not name.
	l.Kubectl("create", "namespace", "ops").OK()
	chart, err := filepath.Abs("../deploy/helm/tidegate")
	require.NoError(t, err)
	render := l.Command("helm", "template", "tidegate", chart, "--namespace=ops", "--show-only=templates/rbac.yaml",
		"--set=image.repository=tidegate,image.tag=v1,temporal.address=temporal:7233")
	l.Pipe(l.Run(render).OK(), "kubectl", "apply", "--validate=false", "--filename=-").OK()
	config := l.RESTConfig()
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:ops:tidegate"}
	worker := kubernetes.NewForConfigOrDie(config)
	awaitConfined(worker)

	assertDenied := func(name string, pod corev1.Pod, edits ...podEdit) {
		t.Helper()
		err := tryPodEdits(l, worker, pod, edits...)
		assert.True(t, apierrors.IsForbidden(err), "%s: %v", name, err)
		assert.ErrorContains(t, err, "denied request: tidegate may", name)
		assert.NoError(t, tryPodEdits(l, l.Kube, pod, edits...), "%s, by another user", name)
	}
	neverAllowed := map[string]podEdit{
		"an image": newImage,
		"a toleration": func(p *corev1.Pod) {
			p.Spec.Tolerations = append(p.Spec.Tolerations, corev1.Toleration{Operator: "Exists"})
		},
		"a deadline":            func(p *corev1.Pod) { p.Spec.ActiveDeadlineSeconds = new(int64(1)) },
		"a finalizer":           func(p *corev1.Pod) { p.Finalizers = []string{"example.com/hold"} },
		"a generateName":        func(p *corev1.Pod) { p.GenerateName = "other-" },
		"a new label":           func(p *corev1.Pod) { p.Labels["tier"] = "db" },
		"a changed label":       func(p *corev1.Pod) { p.Labels["app"] = "db" },
		"a removed label":       func(p *corev1.Pod) { delete(p.Labels, "app") },
		"a new annotation":      func(p *corev1.Pod) { p.Annotations["tidegate.dev/start-first"] = "true" },
		"a changed annotation":  func(p *corev1.Pod) { p.Annotations["team"] = "bank" },
		"a removed annotation":  func(p *corev1.Pod) { delete(p.Annotations, "team") },
		"another hash":          func(p *corev1.Pod) { p.Labels[hashLabel] = "other" },
		"another recorded hash": func(p *corev1.Pod) { p.Annotations[hashAnnotation] = "other" },
		"another Deployment":    addOwner(other),
		"another kind of owner": addOwner(metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: "other", UID: "other"}),
	}

	for name, edit := range neverAllowed {
		assertDenied(name, pod, edit)
		assertDenied(name+", while making it outgoing", pod, makeOutgoing, edit)
	}
	for name, edit := range map[string]podEdit{
		"the label kept":         func(p *corev1.Pod) { p.Labels[hashLabel] = hash },
		"no rollout named":       func(p *corev1.Pod) { delete(p.Annotations, outgoingAnnotation) },
		"no hash recorded":       func(p *corev1.Pod) { delete(p.Annotations, hashAnnotation) },
		"no Deployment":          func(p *corev1.Pod) { p.OwnerReferences = p.OwnerReferences[:1] },
		"the ReplicaSet removed": func(p *corev1.Pod) { p.OwnerReferences = p.OwnerReferences[1:] },
		"a foreign Deployment":   func(p *corev1.Pod) { p.OwnerReferences[1].APIVersion = "example.com/v1" },
	} {
		assertDenied("outgoing with "+name, pod, makeOutgoing, edit)
	}
	assertDenied("no change", pod)
	assertDenied("a StatefulSet's pod", l.Pods("data")[0], makeOutgoing)
	assert.NoError(t, tryPodEdits(l, worker, l.Pods("plain")[0], makeOutgoing), "a pod with no annotations")

	// A worker that has missed the answer sends a patch again, and must not take the result for a denial.
	sendTwice := func(patch []byte) {
		t.Helper()
		pods := worker.CoreV1().Pods(pod.Namespace)
		_, err := pods.Patch(l.Context(), pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		require.NoError(t, err, "%s", patch)
		_, err = pods.Patch(l.Context(), pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		assert.True(t, apierrors.IsConflict(err), "%s again: %v", patch, err)
	}
	sendTwice(mark.TakeOutPatch(&pod, web.Name, web.UID, "replace-web"))
	var outgoing corev1.Pod
	l.Eventually(func(t *assert.CollectT) {
		current, err := l.Kube.CoreV1().Pods(pod.Namespace).Get(l.Context(), pod.Name, metav1.GetOptions{})
		require.NoError(t, err)
		require.Equal(t, []metav1.OwnerReference{web}, current.OwnerReferences, "the ReplicaSet lets go")
		outgoing = *current
	})
	for name, edit := range neverAllowed {
		assertDenied(name+", while putting it back", outgoing, putBack, edit)
	}
	assertDenied("a controller", outgoing, func(p *corev1.Pod) { p.OwnerReferences[0].Controller = new(true) })
	assertDenied("back with a controller", outgoing, putBack, addOwner(pod.OwnerReferences[0]))
	assertDenied("back with no label", outgoing, putBack, func(p *corev1.Pod) { delete(p.Labels, hashLabel) })

	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace}, DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun}}
	assert.NoError(t, worker.CoreV1().Pods(pod.Namespace).EvictV1(l.Context(), eviction))
	assert.NoError(t, worker.CoreV1().Pods(pod.Namespace).Delete(l.Context(), pod.Name, metav1.DeleteOptions{DryRun: dryRun}))
	marks, _ := mark.Outgoing(&outgoing)
	sendTwice(mark.PutBackPatch(&outgoing, marks))
}
