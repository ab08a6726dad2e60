package referee_test

import (
	"crypto/rand"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/plane"
	"github.com/tidegate/tidegate/lab/referee"
	"github.com/tidegate/tidegate/lab/workload"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// actor plays tidegate, well or badly, with the worker's own identity and the real AWS client.
type actor struct {
	*labtest.Lab
	t      *testing.T
	nodes  []string
	worker kubernetes.Interface
	aws    *autoscaling.Client
}

func newActor(t *testing.T, options labtest.Options) *actor {
	t.Helper()
	t.Parallel()
	l := labtest.New(t, options)
	config := l.Plane.Config(plane.Worker)
	config.UserAgent = "tidegate/test"
	return &actor{Lab: l, t: t, nodes: l.NodeNames(), worker: kubernetes.NewForConfigOrDie(config), aws: autoscaling.New(autoscaling.Options{
		Region: cloud.Region, BaseEndpoint: &l.AWSEndpoint, RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider("lab", "lab", ""),
	})}
}

// broke checks that exactly these rules have been broken since the last check.
func (a *actor) broke(rules ...referee.Rule) []referee.Violation {
	a.t.Helper()
	violations, err := a.Referee.TakeViolations(a.Context())
	require.NoError(a.t, err)
	var broken []referee.Rule
	for _, violation := range violations {
		broken = append(broken, violation.Rule)
	}
	require.Equal(a.t, rules, broken, "%v", violations)
	return violations
}

func (a *actor) lawful() {
	a.t.Helper()
	a.broke()
}

func (a *actor) edit(node string, edit func(*corev1.Node)) {
	a.t.Helper()
	require.NoError(a.t, workload.EditNode(a.Context(), a.worker, node, edit))
}

func (a *actor) cordon(node string) {
	a.t.Helper()
	a.edit(node, func(n *corev1.Node) { n.Spec.Unschedulable, n.Annotations["tidegate.dev/hold"] = true, "h" })
}

func (a *actor) uncordon(node string) {
	a.t.Helper()
	a.edit(node, func(n *corev1.Node) {
		n.Spec.Unschedulable = false
		delete(n.Annotations, "tidegate.dev/hold")
	})
}

func (a *actor) markSpare(node, old string) {
	a.t.Helper()
	a.WaitNode(node, func(*corev1.Node) bool { return true })
	a.edit(node, func(n *corev1.Node) { n.Annotations["tidegate.dev/spare-for"] = old })
}

// launch returns the name that the new node will have.
func (a *actor) launch(zone string) string {
	a.t.Helper()
	reply, err := a.aws.LaunchInstances(a.Context(), &autoscaling.LaunchInstancesInput{
		AutoScalingGroupName: new(lab.DefaultGroup), AvailabilityZones: []string{zone},
		RequestedCapacity: new(int32(1)), ClientToken: new(rand.Text()),
	})
	require.NoError(a.t, err)
	return lab.NodeName(cloud.Instance{ID: reply.Instances[0].InstanceIds[0]})
}

func (a *actor) terminate(node string, decrement bool) {
	a.t.Helper()
	_, err := a.aws.TerminateInstanceInAutoScalingGroup(a.Context(), &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: new(a.Instance(node).ID), ShouldDecrementDesiredCapacity: &decrement,
	})
	require.NoError(a.t, err)
}

func (a *actor) resize(size int32) {
	a.t.Helper()
	_, err := a.aws.SetDesiredCapacity(a.Context(), &autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: new(lab.DefaultGroup), DesiredCapacity: &size})
	require.NoError(a.t, err)
}

func (a *actor) waitInstances(count int) {
	a.t.Helper()
	a.Eventually(func(t *assert.CollectT) { assert.Len(t, a.Cloud.Instances(), count) })
}

func (a *actor) evict(pod string, dryRun ...string) error {
	return a.worker.CoreV1().Pods("default").EvictV1(a.Context(), &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Name: pod}, DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun},
	})
}

func (a *actor) delete(pod string) {
	a.t.Helper()
	require.NoError(a.t, a.worker.CoreV1().Pods("default").Delete(a.Context(), pod, *metav1.NewDeleteOptions(0)))
}
