package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/pace"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

var startedInTenSeconds = st.Since(st.Epoch.Add(10 * time.Second))

func sleepsFiveSeconds(pod *corev1.Pod) {
	pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 5}}}
}

// bootedInAMinute returns a scene of three nodes that show their boot time.
func bootedInAMinute(t *testing.T) *scene {
	s := newScene(t, 3)
	for _, node := range s.Cluster.Nodes() {
		s.edit(node.Name, func(n *corev1.Node) {
			n.Status.Conditions[0].LastTransitionTime = metav1.NewTime(st.Epoch.Add(time.Minute))
		})
	}
	return s
}

func TestAPlanEstimatesItsTime(t *testing.T) {
	const together = "budget: {maxDisrupted: 3, maxSurge: 3}\n"
	everywhere := []string{"n0", "n1", "n2"}
	web := func(s *scene) { s.App("web", everywhere, startedInTenSeconds, sleepsFiveSeconds) }
	for name, c := range map[string]struct {
		spec    string
		arrange func(*scene)
		seconds int
	}{
		"one node at a time":     {"budget: {maxDisrupted: 1, maxSurge: 1}", func(*scene) {}, 3 * 61},
		"a pool's ceiling":       {together, func(s *scene) { s.pool.Ceiling.Room = 1 }, 3 * 61},
		"one zone at a time":     {"budget: {maxDisrupted: 3, maxSurge: 3, maxZones: 1}", func(*scene) {}, 3 * 61},
		"a canary and its soak":  {together + "canary: {nodes: 1, soak: 10m}", func(*scene) {}, 2*61 + 600},
		"a workload with no PDB": {together, web, 60 + 3*10 + 1},
		"a PDB of two": {together, func(s *scene) {
			web(s)
			s.PDB("web", "app=web", st.MaxUnavailable("2"))
		}, 60 + 2*10 + 1},
		"minReadySeconds": {together, func(s *scene) {
			web(s)
			st.Edit(s.Builder, s.Cluster.ReplicaSet("default", "web-abc"), func(set *appsv1.ReplicaSet) { set.Spec.MinReadySeconds = 20 })
		}, 60 + 3*30 + 1},
		"an ordered set, whatever its PDB allows": {together, func(s *scene) {
			s.StatefulSet("db", everywhere, startedInTenSeconds, sleepsFiveSeconds)
			s.PDB("db", "app=db", st.MaxUnavailable("2"))
		}, 60 + 3*15 + 1},
		"a pod that starts first": {together, func(s *scene) { s.App("lone", []string{"n0"}, startedInTenSeconds, sleepsFiveSeconds) }, 60 + 15 + 1},
		"load balancers":          {together, func(s *scene) { s.setPolicy("drain: {loadBalancerDelay: 45s}") }, 60 + 45 + 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := bootedInAMinute(t)
			c.arrange(s)

			planned := s.build(replaceSpec(c.spec)).Estimate
			r := s.open("r", replaceSpec(c.spec))
			s.admit(r)
			forecast := s.facts().Forecast(r)

			assert.Equal(t, c.seconds, planned.Seconds)
			assert.Equal(t, 60, planned.BootSeconds)
			assert.Equal(t, []Omission{OmitsPauses, OmitsShutdown}, planned.LeavesOut)
			assert.Equal(t, 3, forecast.Nodes)
			assert.Equal(t, c.seconds, wholeSeconds(forecast.Milestones[2]+Soaks(r).Ahead), "the status starts from the plan's figure")
		})
	}
}

func TestAnEstimateSaysWhatItLeavesOut(t *testing.T) {
	s := newScene(t, 2)
	s.Pod("task", "n0", st.RunsOnce, protectedPod)

	assert.Equal(t, []Omission{OmitsPauses, OmitsJobs, OmitsBoot, OmitsShutdown}, s.build(replaceSpec("")).Estimate.LeavesOut)
	assert.True(t, s.facts().Forecast(s.open("r", replaceSpec(""))).BootUnknown)
}

func TestAScaleDownNeedsNoBootTime(t *testing.T) {
	s := newScene(t, 2)
	s.App("web", []string{"n0", "n1"}, startedInTenSeconds)

	want := &Estimate{Seconds: 11, FullGraceSeconds: 31, LeavesOut: []Omission{OmitsPauses, OmitsShutdown}}
	assert.Equal(t, want, s.build(removeN0).Estimate)
}

func TestAPlanWithNoNodeHasNoEstimate(t *testing.T) {
	assert.Nil(t, newScene(t, 0).build(replaceSpec("")).Estimate)
}

func TestSoaksThatHaveBegunOrPassedAreNotAhead(t *testing.T) {
	s := newScene(t, 4)
	r := s.open("r", replaceSpec("canary: [{nodes: 1, soak: 1m}, {nodes: 2, soak: 10m}, {nodes: 3, soak: 1h}]"))
	r.PassStage()
	r.SoakBegan = s.now

	assert.Equal(t, pace.Soaks{Ends: s.now.Add(10 * time.Minute), Ahead: time.Hour}, Soaks(r))
}

func TestThePlanOfAnOpenRolloutCountsTheRestOfItsSoak(t *testing.T) {
	s, text := newScene(t, 3), replaceSpec("canary: {nodes: 1, soak: 10m}")
	r := s.open("r", text)
	s.admit(r)
	s.finish(r)
	r.SoakBegan = s.now.Add(-4 * time.Minute)

	p, err := s.facts().BuildAs("r", s.job(text))

	require.NoError(t, err)
	assert.Equal(t, 6*60, p.Estimate.SoakSeconds)
}

func BenchmarkForecastOf5000Nodes(b *testing.B) {
	s := largeScene(b, 5000)
	r := s.open("r", replaceSpec(""))
	for b.Loop() {
		assert.Equal(b, 5000, s.facts().Forecast(r).Nodes)
	}
}
