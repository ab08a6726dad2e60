package nodes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

var (
	critical  = st.Priority(2_000_000_000)
	protected = st.Annotations(mark.DoNotDisrupt + "=true")
)

// waves drains n0, and returns the pods that each batch evicts. It checks that no batch starts while the last is terminating.
func (s *scene) waves() [][]string {
	r := s.open("r", replaceSpec(""))
	h := s.draining(r, "n0")
	var waves [][]string
	for batch := s.next(r, h); len(batch.Evict) > 0; batch = s.next(r, h) {
		waves = append(waves, podNames(batch.Evict))
		for _, pod := range batch.Evict {
			st.Edit(s.Builder, pod, st.Terminating)
		}
		require.Empty(s.t, s.next(r, h).Evict)
		for _, pod := range batch.Evict {
			s.Cluster.Delete(pod)
		}
	}
	return waves
}

func TestLowerOrdersAreGoneFirstAndCriticalPodsLastInTheirOrder(t *testing.T) {
	s := newScene(t, 3)
	s.setPolicy("drain: {rules: [{selector: app=client, order: 100}, {selector: app=early, order: -1}]}")
	on := []string{"n0"}
	s.StatefulSet("client", on)
	s.StatefulSet("dns", on, critical)
	s.StatefulSet("web", on)
	s.StatefulSet("early", on, critical)
	s.Pod("manager", "n0", st.Labels("longhorn.io/component=instance-manager"), st.RunsOnce, st.OwnedBy("longhorn.io/v1beta2", "InstanceManager", "im"))
	assert.Equal(t, [][]string{{"early-0"}, {"web-0"}, {"dns-0"}, {"client-0"}, {"manager"}}, s.waves())
}

func TestPodsOfANodeThatIsDownDoNotWaitForEachOther(t *testing.T) {
	s := newScene(t, 3)
	s.StatefulSet("dns", []string{"n0"}, critical)
	s.StatefulSet("web", []string{"n0"})
	s.edit("n0", st.Unreachable)
	assert.Len(t, s.waves(), 1)
}

func TestACriticalPodDoesNotWaitForAPodThatCanOnlyFollowIt(t *testing.T) {
	s := newScene(t, 3)
	s.StatefulSet("dns", []string{"n0"}, critical)
	s.StatefulSet("web", []string{"n0"}, st.Near(corev1.LabelHostname, "app=dns"))
	r := s.open("r", replaceSpec(""))
	assert.Contains(t, podNames(s.next(r, s.draining(r, "n0")).Evict), "dns-0")
}

func TestOrderAndTheRoomOfZoneBoundPodsDoNotWaitForEachOther(t *testing.T) {
	neverPreempts := func(pod *corev1.Pod) { pod.Spec.PreemptionPolicy = new(corev1.PreemptNever) }
	for rules, first := range map[string]string{"": "db-0", "drain: {rules: [{selector: app=db, order: 1}]}": "web-0"} {
		s := newScene(t, 4)
		s.setPolicy(rules)
		s.edit("n3", st.Allocatable("cpu=1"))
		s.StatefulSet("db", []string{"n0"}, critical, neverPreempts, st.Requests("cpu=1"), st.NodeSelector(corev1.LabelTopologyZone+"=a"))
		s.StatefulSet("web", []string{"n0"}, st.Requests("cpu=1"))
		r := s.open("r", replaceSpec(""))
		assert.Equal(t, []string{first}, podNames(s.next(r, s.draining(r, "n0")).Evict), rules)
	}
}

func TestAnEvictRuleGivesUpDataAndWorkButNoProtection(t *testing.T) {
	s := newScene(t, 3)
	s.setPolicy("drain: {rules: [{namespaces: [default], action: Evict}]}")
	s.Pod("bare", "n0")
	s.StatefulSet("cache", []string{"n0"}, st.EmptyDir)
	s.Job("export", []string{"n0"}, batchv1.JobSpec{BackoffLimit: new(int32(0))})
	s.Pod("annotated", "n1", protected)
	s.StatefulSet("guarded", []string{"n2"})
	s.PDB("guarded", "app=guarded", st.MinAvailable("1"))

	var reasons []status.Reason
	for _, b := range s.build(replaceSpec("")).Blockers {
		reasons = append(reasons, b.Reason)
	}
	assert.ElementsMatch(t, []status.Reason{status.DoNotDisrupt, status.PDBBlocked}, reasons)
	assert.ElementsMatch(t, []string{"bare", "cache-0", "export-0"}, s.waves()[0])
}

func TestAWaitRuleKeepsAPodUntilItHasFinished(t *testing.T) {
	s := newScene(t, 3)
	s.setPolicy("drain: {rules: [{selector: app=runner, action: Wait}]}")
	s.Job("runner", []string{"n0"}, batchv1.JobSpec{})
	s.Pod("bare", "n0", st.Labels("app=runner"))
	assert.Len(t, s.build("kind: EvacuateZone\nzone: a").Staying, 2)

	r := s.open("r", replaceSpec(""))
	h := s.draining(r, "n0")
	batch := s.next(r, h)
	assert.Empty(t, batch.Evict)
	require.Len(t, batch.Blockers, 2)
	for _, b := range batch.Blockers {
		assert.Equal(t, status.WorkInProgress, b.Reason)
		assert.Empty(t, b.Consent, "no approval loosens the policy")
	}
	for _, pod := range s.Cluster.PodsOn("n0") {
		st.Edit(s.Builder, pod, st.Succeeded)
	}
	assert.Zero(t, s.next(r, h).Left)
}

func TestPodsThatStayHoldNothingUp(t *testing.T) {
	s := newScene(t, 3)
	s.setPolicy("drain: {rules: [{selector: app=helper, action: Stay}, {namespaces: [default], order: 5}]}")
	here := st.NodeSelector(corev1.LabelHostname + "=n0")
	for _, app := range []string{"helper", "rook-ceph-crashcollector", "rook-ceph-exporter"} {
		s.Deployment(app, []string{"n0"}, here)
	}
	s.Pod("bare", "n0", st.Labels("app=helper"))
	p := s.build(replaceSpec(""))
	assert.Empty(t, p.Blockers)
	assert.Empty(t, p.Downtime)
	r := s.open("r", replaceSpec(""))
	assert.Zero(t, s.next(r, s.draining(r, "n0")))
}

func TestAStayRuleOverridesNoProtection(t *testing.T) {
	for reason, protect := range map[status.Reason]func(*scene, *corev1.Pod){
		status.DoNotDisrupt: func(s *scene, pod *corev1.Pod) { st.Edit(s.Builder, pod, protected) },
		status.PDBBlocked:   func(s *scene, _ *corev1.Pod) { s.PDB("helper", "app=helper", st.MinAvailable("1")) },
		status.ApprovalRequired: func(s *scene, pod *corev1.Pod) {
			s.Claim("disk", corev1.LabelHostname, "n0")
			st.Edit(s.Builder, pod, st.Mounts("disk"))
		},
	} {
		s := newScene(t, 3)
		s.setPolicy("drain: {rules: [{selector: app=helper, action: Stay}]}")
		protect(s, s.StatefulSet("helper", []string{"n0"})[0])
		blockers := s.build(replaceSpec("")).Blockers
		require.Len(t, blockers, 1, reason)
		assert.Equal(t, reason, blockers[0].Reason)
	}
}

func TestAStayingPodUnderAPDBIsEvictedJustBeforeItsNodeEnds(t *testing.T) {
	s := newScene(t, 3)
	s.setPolicy("drain: {rules: [{selector: app=helper, action: Stay}]}")
	pods := s.Deployment("helper", []string{"n0", "n1", "n1"})
	s.PDB("helper", "app=helper", st.MaxUnavailable("1"))
	r := s.open("r", replaceSpec(""))
	h := s.draining(r, "n0")
	assert.Zero(t, s.next(r, h).Left)
	assert.Equal(t, pods[:1], s.facts().LastEvictions(Drain{Rollout: r, Hold: h, Node: s.Cluster.Node("n0")}, pods[:1]).Evict)
	assert.Len(t, s.next(r, s.draining(r, "n1")).Evict, 1, "its PDB does not let both end together")
}

func TestAPodThatIsPinnedToItsNodeIsOfferedAStayRule(t *testing.T) {
	s := newScene(t, 3)
	s.Deployment("helper", []string{"n0"}, st.NodeSelector(corev1.LabelHostname+"=n0"))
	blocker := requireOne(t, s.admit(s.open("r", replaceSpec("nodes: [n0]"))).Blockers, status.PodsUnschedulable)
	assert.Contains(t, blocker.Remedies[0].Text, "action: Stay")
}
