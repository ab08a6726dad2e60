package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

var (
	ofRunner = st.OwnedBy("example.com/v1", "Runner", "ci")
	noRetry  = batchv1.JobSpec{BackoffLimit: new(int32(0))}
)

// closeForJobs admits a rollout, and takes its last hold as far as the wait for the node's jobs.
func (s *scene) closeForJobs(r *ledger.Rollout) *ledger.Hold {
	s.admit(r)
	h := r.Holds[len(r.Holds)-1]
	require.Empty(s.t, s.facts().Gate(r, h).Blockers)
	require.True(s.t, s.ledger.GrantSlotForJobs(h))
	s.edit(h.Node, func(n *corev1.Node) { mark.Cordon(n, mark.Owner{Rollout: r.ID, Hold: h.ID}, s.now) })
	return h
}

func TestOnlyANodeThatPodsWhichFinishHoldUpIsClosed(t *testing.T) {
	on := []string{"n0"}
	guard := func(s *scene) *policyv1.PodDisruptionBudget { return s.PDB("p", "app=p", st.MinAvailable("1")) }
	for name, c := range map[string]struct {
		add    func(*scene)
		closed bool
	}{
		"a Job with no retry":    {func(s *scene) { s.Job("p", on, noRetry) }, true},
		"a protected Job":        {func(s *scene) { s.Job("p", on, batchv1.JobSpec{}, protected) }, true},
		"a protected runner":     {func(s *scene) { s.Pod("p", "n0", ofRunner, st.RunsOnce, protected) }, true},
		"a bare task":            {func(s *scene) { s.Pod("p", "n0", st.RunsOnce) }, true},
		"a bare task with a PDB": {func(s *scene) { s.Pod("p", "n0", st.RunsOnce, st.Labels("app=p")); guard(s) }, true},
		"the pod of a Wait rule": {func(s *scene) { s.StatefulSet("awaited", on) }, true},
		"a protected Deployment": {func(s *scene) { s.Deployment("p", on, protected) }, false},
		"a Job beside one":       {func(s *scene) { s.Job("p", on, noRetry); s.Deployment("d", on, protected) }, false},
		"a protected virtual server": {func(s *scene) {
			s.Pod("p", "n0", ofRunner, st.RunsOnce, protected, st.Labels("kubevirt.io=virt-launcher"))
		}, false},
		"an operator's with a PDB": {func(s *scene) { s.Pod("p", "n0", ofRunner, st.RunsOnce, st.Labels("app=p")); guard(s) }, false},
		"a Job on a dead node":     {func(s *scene) { s.Job("p", on, noRetry); s.edit("n0", st.Unreachable) }, false},
		"a Job whose PDB cannot sync": {func(s *scene) {
			s.Job("p", on, batchv1.JobSpec{})
			st.Edit(s.Builder, guard(s), func(pdb *policyv1.PodDisruptionBudget) {
				pdb.Status.Conditions = []metav1.Condition{{Type: policyv1.DisruptionAllowedCondition, Reason: policyv1.SyncFailedReason, Message: "no scale"}}
			})
		}, false},
	} {
		s := newScene(t, 3)
		s.setPolicy("drain: {rules: [{selector: app=awaited, action: Wait}]}")
		c.add(s)
		r := s.open("r", replaceSpec("nodes: [n0]"))
		admission := s.admit(r)
		if !c.closed {
			assert.Empty(t, r.Holds, name)
			assert.NotEmpty(t, admission.Blockers, name)
			continue
		}
		require.Len(t, r.Holds, 1, name)
		assert.True(t, r.Holds[0].JobsFirst, name)
		assert.Empty(t, admission.Blockers, name)
	}
}

func TestANodeWithJobsGetsOnlyASlotThatNoOtherWants(t *testing.T) {
	s := newScene(t, 3)
	s.Job("export", []string{"n0"}, noRetry)
	order, _ := s.admitAll(replaceSpec(""))
	assert.Equal(t, []string{"n1", "n2", "n0"}, order)
}

func TestAClosedNodeUsesASlotAndGetsItsReplacementWhenItsJobsHaveEnded(t *testing.T) {
	s := newScene(t, 3)
	jobs := s.Job("export", []string{"n0", "n1", "n2"}, noRetry)
	r := s.open("r", replaceSpec(""))
	h := s.closeForJobs(r)
	assert.Empty(t, s.admit(r).Blockers)
	assert.Equal(t, []string{"n0"}, heldNodes(r))
	assert.True(t, requireOne(t, s.facts().AwaitedJobs(r, h), status.WorkInProgress).Wait)

	st.Edit(s.Builder, jobs[0], st.Succeeded)
	assert.Empty(t, s.facts().AwaitedJobs(r, h))
	assert.Empty(t, s.facts().Gate(r, h).Blockers, "it does not wait for a second slot")
}

func TestAClosedNodeGetsItsReplacementEarlyOnlyForAPodThatNeedsIt(t *testing.T) {
	refused := func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
	}
	for name, c := range map[string]struct {
		option func(*corev1.Pod)
		due    bool
	}{
		"fits only there": {st.Requests("cpu=2"), true},
		"fits elsewhere":  {st.Requests("cpu=100m"), false},
		"fits nowhere":    {st.Requests("cpu=200"), false},
		"a placeholder":   {func(pod *corev1.Pod) { st.Requests("cpu=2")(pod); st.Priority(-10)(pod) }, false},
	} {
		s := newScene(t, 2)
		s.edit("n1", st.Allocatable("cpu=1"))
		s.Job("export", []string{"n0"}, noRetry)
		r := s.open("r", replaceSpec("nodes: [n0]"))
		h := s.closeForJobs(r)
		s.Pod("pending", "", refused, c.option)
		assert.Equal(t, c.due, len(s.facts().AwaitedJobs(r, h)) == 0, name)
	}
}

func TestOtherDrainsDoNotWaitForThePodsOfAClosedNode(t *testing.T) {
	s := newScene(t, 3)
	s.Job("export", []string{"n0"}, noRetry)
	s.Deployment("web", []string{"n0", "n1"})
	r := s.open("r", replaceSpec("nodes: [n0]\nbudget: {maxDisrupted: 2}"))
	closed := s.closeForJobs(r)
	later := s.draining(r, "n1")
	assert.Equal(t, []string{"web-1"}, podNames(s.next(r, later).Evict))

	s.facts().Grant(r, closed)
	batch := s.next(r, closed)
	assert.Empty(t, batch.Evict, "its drain is behind the one that began meanwhile")
	for _, b := range batch.Blockers {
		assert.True(t, b.Wait, b.Message)
	}
}

func TestAClosedNodeIsOpenedAgainForAPodThatWillNotEndOrANodeThatHasFailed(t *testing.T) {
	for name, change := range map[string]func(*scene){
		"pod":  func(s *scene) { s.Deployment("server", []string{"n0"}, protected) },
		"node": func(s *scene) { s.Cluster.Delete(s.Cluster.Pod("default", "export-1")); s.edit("n1", st.Unreachable) },
	} {
		s := newScene(t, 2)
		s.Job("export", []string{"n0", "n1"}, noRetry)
		r := s.open("r", replaceSpec(""))
		h := s.closeForJobs(r)
		change(s)
		s.admit(r)
		assert.Equal(t, ledger.Requeued, h.Revoked, name)
	}
}

func TestAScaleDownCordonsAndWaitsInItsDrain(t *testing.T) {
	s := newScene(t, 3)
	s.Job("export", []string{"n0"}, noRetry)
	r := s.open("r", removeN0)
	s.admit(r)
	require.Len(t, r.Holds, 1)
	assert.False(t, r.Holds[0].JobsFirst)
	assert.Empty(t, s.facts().Gate(r, r.Holds[0]).Blockers)
}

func TestUnderTerminateOnlyANodeThatAwaitsItsJobsKeepsNoOtherFromItsRefill(t *testing.T) {
	s := newScene(t, 2)
	s.Deployment("large", []string{"n0", "n1"}, st.Requests("cpu=3"))
	s.PDB("large", "app=large", st.MaxUnavailable("1"))
	s.Job("export", []string{"n0"}, noRetry)
	r := s.open("r", replaceSpec("strategy: TerminateOnly\nbudget: {maxDisrupted: 2}"))

	closed := s.closeForJobs(r)

	require.Equal(t, []string{"n1", "n0"}, heldNodes(r))
	assert.NotEmpty(t, s.facts().AwaitedJobs(r, closed))
	assert.Empty(t, s.facts().Gate(r, r.Holds[0]).Blockers)
}

func TestAScaleDownPrefersNodesWithoutJobs(t *testing.T) {
	s := newScene(t, 3)
	s.Job("export", []string{"n0"}, noRetry)
	s.Deployment("web", []string{"n1", "n1", "n2", "n2"})
	p := s.build("kind: ScaleDownNodes\npools: [asg/web]\nto: 2")
	require.Len(t, p.Nodes, 1)
	assert.NotEqual(t, "n0", p.Nodes[0].Name)
}

func TestANodeThatWasClosedForItsJobsStillShowsItsBrokenDaemonSets(t *testing.T) {
	s := newScene(t, 1)
	s.DaemonSet("scanner", []string{"n0"}, st.Unready)
	s.Job("export", []string{"n0"}, noRetry)
	r := s.open("r", replaceSpec("strategy: TerminateOnly"))
	h := s.closeForJobs(r)

	s.facts().Grant(r, h)

	assert.Len(t, h.BrokenDaemons, 1)
}

func TestPodsThatBecomePendingWhileANodeAwaitsItsJobsAreBacklog(t *testing.T) {
	s := newScene(t, 1)
	s.Job("export", []string{"n0"}, noRetry)
	r := s.open("r", replaceSpec("strategy: TerminateOnly"))
	s.closeForJobs(r)
	s.Deployment("web", []string{""}, st.Since(s.now.Add(time.Second)), refusedByScheduler)
	s.now = s.now.Add(time.Minute)

	s.facts().Admit(r)

	assert.Len(t, r.Backlog, 1)
}
