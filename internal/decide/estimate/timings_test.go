package estimate

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

// bootedIn returns a pool whose nodes, n0 and so on, registered 20 seconds after their launch and were Ready after these times.
func bootedIn(b *st.Builder, boots ...time.Duration) *pool.State {
	state := &pool.State{Ref: "asg/web"}
	launched := st.Epoch.Add(-20 * s)
	for i, boot := range boots {
		node := b.Node(fmt.Sprint("n", i), "a", func(n *corev1.Node) {
			n.Status.Conditions[0].LastTransitionTime = metav1.NewTime(launched.Add(boot))
		})
		state.Machines = append(state.Machines, pool.Machine{ProviderID: node.Spec.ProviderID, Created: launched})
	}
	return state
}

func readyAfter(start time.Duration) func(*corev1.Pod) { return st.Since(st.Epoch.Add(start)) }

func TestBootIgnoresOutliersAndRecoveries(t *testing.T) {
	b := st.New()
	state := bootedIn(b, 40*s, 50*s, 60*s, 20*time.Minute, 72*time.Hour, 96*time.Hour)

	boot, known := NewTimings(b.Cluster).Boot(state)

	assert.True(t, known)
	assert.Equal(t, 55*s, boot)
}

func TestBootLastsUntilDaemonsAreReady(t *testing.T) {
	b := st.New()
	state := bootedIn(b, 40*s)
	b.DaemonSet("agent", []string{"n0"}, readyAfter(45*s))

	boot, _ := NewTimings(b.Cluster).Boot(state)

	assert.Equal(t, 65*s, boot)
}

func TestBootIsUnknownWithoutEvidence(t *testing.T) {
	b := st.New()
	undated := bootedIn(b, 40*s)
	undated.Machines[0].Created = time.Time{}
	for _, state := range []*pool.State{nil, {}, undated} {
		_, known := NewTimings(b.Cluster).Boot(state)
		assert.False(t, known)
	}
}

func TestAPodWithNoStartOfItsOwnGetsTheClusters(t *testing.T) {
	b := st.New()
	b.Node("n0", "a")
	quick := b.Deployment("quick", []string{"n0"}, readyAfter(4*s))
	b.Deployment("slow", []string{"n0"}, readyAfter(20*s))
	recovered := b.Deployment("recovered", []string{"n0"}, readyAfter(time.Hour))
	restarted := b.Deployment("restarted", []string{"n0"}, readyAfter(5*time.Minute), func(pod *corev1.Pod) {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 1}}
	})
	timings := NewTimings(b.Cluster)

	assert.Equal(t, 4*s, timings.Start(quick[0]))
	assert.Equal(t, 12*s, timings.Start(recovered[0]))
	assert.Equal(t, 12*s, timings.Start(restarted[0]))
}

func TestStopIsThePreStopSleepThatTheCacheKeeps(t *testing.T) {
	exec := func(command ...string) *corev1.LifecycleHandler {
		return &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: command}}
	}
	for name, c := range map[string]struct {
		hook *corev1.LifecycleHandler
		want time.Duration
	}{
		"no hook":          {nil, 0},
		"a sleep action":   {&corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 15}}, 15 * s},
		"a sleep command":  {exec("/bin/sleep", "20"), 20 * s},
		"a script":         {exec("sh", "-c", "touch /stop; sleep 5s && nginx -s quit"), 5 * s},
		"past the grace":   {exec("sleep", "2m"), 30 * s},
		"another command":  {exec("/bin/nosleep", "20"), 0},
		"a call over HTTP": {&corev1.LifecycleHandler{HTTPGet: &corev1.HTTPGetAction{}}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{}, {Lifecycle: &corev1.Lifecycle{PreStop: c.hook}}}}}

			known, grace := Stop(snapshot.Trim(pod).(*corev1.Pod))

			assert.Equal(t, c.want, known)
			assert.Equal(t, 30*s, grace)
		})
	}
}

func TestAnEndlessGracePeriodDoesNotOverflow(t *testing.T) {
	_, grace := Stop(&corev1.Pod{Spec: corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(math.MaxInt64))}})
	assert.Equal(t, 12*time.Hour, grace)
}
