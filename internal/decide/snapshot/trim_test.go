package snapshot_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func TestTrimKeepsOfAPodOnlyWhatDecisionsRead(t *testing.T) {
	want := st.New().Pod("p", "n1", st.Labels("app=web"), st.Annotations("karpenter.sh/do-not-disrupt=true"), st.Terminating,
		st.Requests("cpu=1"), st.Mounts("data"), st.Tolerates("gpu"), st.Spread("rack"), st.OwnedBy("batch/v1", "Job", "j"))
	want.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: "main", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
	}}
	full := want.DeepCopy()
	full.ManagedFields, full.Annotations["checksum"] = []metav1.ManagedFieldsEntry{{Manager: "helm"}}, "abc"
	full.Status.Conditions = append(full.Status.Conditions, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue})
	main := &full.Spec.Containers[0]
	main.Image, main.Env, main.Ports = "web", []corev1.EnvVar{{Name: "PASSWORD"}}, []corev1.ContainerPort{{ContainerPort: 80}}
	full.Spec.Volumes = append(full.Spec.Volumes, corev1.Volume{Name: "token"})
	full.Status.ContainerStatuses[0].State.Waiting.Message = "back-off"
	full.Status.ContainerStatuses = append(full.Status.ContainerStatuses, corev1.ContainerStatus{Name: "proxy", Ready: true})
	original := full.DeepCopy()

	assert.Equal(t, want, snapshot.Trim(full))
	assert.Equal(t, want, snapshot.Trim(want))
	assert.Equal(t, original, full)
}

func TestAPodBeingShrunkHoldsItsOldSize(t *testing.T) {
	pod := st.New().Pod("p", "n1", st.Requests("cpu=1"))
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", Resources: &corev1.ResourceRequirements{Requests: st.Quantities("cpu=3")}}}
	assert.EqualValues(t, 3000, snapshot.New(snapshot.Trim(pod)).Requested("n1").MilliCPU)
	assert.EqualValues(t, 1000, snapshot.Requests(pod).MilliCPU)
}

func TestAPodThatCannotGrowHoldsNoMoreThanItHas(t *testing.T) {
	pod := st.New().Pod("p", "n1", st.Requests("cpu=64"))
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", Resources: &corev1.ResourceRequirements{Requests: st.Quantities("cpu=1")}}}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonInfeasible}}
	assert.EqualValues(t, 1000, snapshot.New(snapshot.Trim(pod)).Requested("n1").MilliCPU)
}

func TestATrimmedTemplateAsksForWhatItsPodsWould(t *testing.T) {
	set := &appsv1.DaemonSet{}
	set.Annotations = map[string]string{"small": "kept", corev1.LastAppliedConfigAnnotation: strings.Repeat("x", 1000)}
	set.Spec.Template.Spec = corev1.PodSpec{HostNetwork: true, Containers: []corev1.Container{{
		Ports:     []corev1.ContainerPort{{ContainerPort: 53}},
		Resources: corev1.ResourceRequirements{Requests: st.Quantities("cpu=1"), Limits: st.Quantities("cpu=2,memory=1Gi")},
	}}}
	trimmed := snapshot.Trim(set).(*appsv1.DaemonSet)
	assert.Equal(t, st.Pairs("small=kept"), trimmed.Annotations)
	assert.Equal(t, []corev1.Container{{
		Ports:     []corev1.ContainerPort{{ContainerPort: 53, HostPort: 53}},
		Resources: corev1.ResourceRequirements{Requests: st.Quantities("cpu=1,memory=1Gi")},
	}}, trimmed.Spec.Template.Spec.Containers)
}

func TestATrimmedNodeLosesOnlyItsImages(t *testing.T) {
	want := st.New().Node("n1", "a", st.Unreachable, st.NodeAnnotations("big="+strings.Repeat("x", 1000)))
	full := want.DeepCopy()
	full.Status.Images = []corev1.ContainerImage{{Names: []string{"web"}}}
	assert.Equal(t, want, snapshot.Trim(full))
}

func TestSharingSavesMemoryAndChangesNothing(t *testing.T) {
	b := st.New()
	first := b.Deployment("web", []string{"n1"}, st.Requests("cpu=1"))[0]
	first.Spec.Priority, first.Spec.TerminationGracePeriodSeconds = new(int32(1)), new(int64(30))
	second := first.DeepCopy()
	second.Spec.Priority = new(int32(2))
	second.Labels["canary"] = "true"
	want := second.DeepCopy()
	snapshot.Share(second, b.Cluster.Sibling(second))
	assert.Equal(t, want, second)
	assert.Same(t, &first.Spec.Containers[0], &second.Spec.Containers[0])
	assert.Same(t, first.Spec.TerminationGracePeriodSeconds, second.Spec.TerminationGracePeriodSeconds)
}
