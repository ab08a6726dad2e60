package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func TestAReplacementIsUnusableForATaintThatItsOldNodeLacks(t *testing.T) {
	const lasting = "node.kubernetes.io/lifecycle"
	for name, tt := range map[string]struct {
		old, replacement string
		oldIsGone        bool
		want             string
	}{
		"only the replacement has it":   {"other", "cni.istio.io/not-ready", false, "has the taint cni.istio.io/not-ready:NoSchedule, which the node that it replaces lacks"},
		"both have it":                  {lasting, lasting, false, ""},
		"a refill has what the old had": {lasting, lasting, true, ""},
		"a refill has another":          {lasting, "startup", true, "has the taint startup:NoSchedule, which the node that it replaces lacks"},
		"both are short of memory":      {corev1.TaintNodeMemoryPressure, corev1.TaintNodeMemoryPressure, false, "has the taint node.kubernetes.io/memory-pressure:NoSchedule, which the node that it replaces lacks"},
	} {
		s := newScene(t, 1)
		s.edit("n0", st.Tainted(tt.old, corev1.TaintEffectNoSchedule))
		h := s.draining(s.open("r", replaceSpec("")), "n0")
		s.join("new", "a", "")
		s.edit("new", st.Tainted(tt.replacement, corev1.TaintEffectNoSchedule))
		h.Replacement = ledger.Machine{Pool: web, ID: "new"}
		if tt.oldIsGone {
			s.leave("n0")
		}
		assert.Equal(t, tt.want, s.facts().Unusable(s.Cluster.Node("new")), name)
	}
}

func TestAPlaceholderVouchesOnlyForItsOwnRoom(t *testing.T) {
	for pods, blocked := range map[int]bool{2: false, 3: true} {
		s := newScene(t, 2)
		s.Deployment("full", []string{"n1"}, st.Requests("cpu=2"))
		s.Deployment("placeholder", []string{"n1"}, st.Requests("cpu=2"), st.Priority(-10))
		s.Deployment("app", []string{"n0", "n0", "n0"}[:pods], st.Requests("cpu=1"))
		p := s.build("kind: ScaleDownNodes\npools: [asg/web]\nnodes: [n0]")
		assert.Equal(t, blocked, len(p.Blockers) > 0, pods)
	}
}

func TestAPodDoesNotGetItsPlaceByLeavingAnOrdinaryPodWithNone(t *testing.T) {
	s := newScene(t, 2)
	s.Deployment("web", []string{"n1"}, st.Requests("cpu=3"))
	s.Deployment("critical", []string{"n0"}, st.Requests("cpu=3"), st.Priority(1000))
	p := s.build("kind: ScaleDownNodes\npools: [asg/web]\nnodes: [n0]")
	require.NotEmpty(t, p.Blockers)
	assert.Equal(t, status.PodsUnschedulable, p.Blockers[0].Reason)
	assert.Contains(t, p.Blockers[0].Message, "it would preempt default/web-0, which has no other place")
}

func TestTheLoadBalancerDelayDefaultsToAMinuteWhereNodesTakeTraffic(t *testing.T) {
	for _, tt := range []struct {
		service corev1.ServiceType
		policy  string
		want    time.Duration
	}{
		{corev1.ServiceTypeClusterIP, "", 0},
		{corev1.ServiceTypeNodePort, "", time.Minute},
		{corev1.ServiceTypeLoadBalancer, "", time.Minute},
		{corev1.ServiceTypeLoadBalancer, "drain: {loadBalancerDelay: 0s}", 0},
		{corev1.ServiceTypeClusterIP, "drain: {loadBalancerDelay: 5s}", 5 * time.Second},
	} {
		s := newScene(t, 1)
		s.setPolicy(tt.policy)
		s.Service("web", "app=web", tt.service, "")
		r := s.open("r", replaceSpec(""))
		h := s.draining(r, "n0")
		out := func() bool { return s.facts().OutOfBalancers(s.Cluster.Node("n0")) }
		assert.False(t, out(), "a node always leaves them first")
		s.edit("n0", func(n *corev1.Node) { mark.Exclude(n, mark.Owner{Rollout: r.ID, Hold: h.ID}, s.now) })
		s.now = s.now.Add(tt.want - time.Millisecond)
		assert.False(t, out(), "%+v", tt)
		s.now = s.now.Add(time.Millisecond)
		assert.True(t, out(), "%+v", tt)
	}
}

func TestANodeStaysInLoadBalancersWhileTrafficNeedsIt(t *testing.T) {
	for name, tt := range map[string]struct {
		nodes    int
		traffic  corev1.ServiceExternalTrafficPolicy
		atCordon bool
	}{
		"other nodes pass traffic on": {2, corev1.ServiceExternalTrafficPolicyCluster, true},
		"its pods get theirs by it":   {2, corev1.ServiceExternalTrafficPolicyLocal, false},
		"it is the last target":       {1, corev1.ServiceExternalTrafficPolicyCluster, false},
	} {
		s := newScene(t, tt.nodes)
		pod := s.Deployment("web", []string{"n0"})[0]
		s.Service("web", "app=web", corev1.ServiceTypeLoadBalancer, tt.traffic)
		r := s.open("r", replaceSpec(""))
		assert.Equal(t, tt.atCordon, s.facts().LeavesBalancers(r, s.Cluster.Node("n0")), name)
		s.Cluster.Delete(pod)
		assert.True(t, s.facts().LeavesBalancers(r, s.Cluster.Node("n0")), name)
	}
}
