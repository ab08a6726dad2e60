package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

// evictsFirst returns the pods that a rollout's first look at n0 evicts.
func (s *scene) evictsFirst() []string {
	r := s.open("r", replaceSpec(""))
	return podNames(s.next(r, s.draining(r, "n0")).Evict)
}

func rollingUpdate(size, maxUnavailable int32) appsv1.DeploymentSpec {
	return appsv1.DeploymentSpec{Replicas: &size, Strategy: appsv1.DeploymentStrategy{
		RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(maxUnavailable))},
	}}
}

func TestAWorkloadThatIsScalingUpKeepsAReadyPod(t *testing.T) {
	s := newScene(t, 3)
	pods := s.Deployment("web", []string{"n0", "n0", "n1", "n1", "n1", "n2", "n2", "n2"})
	for _, pod := range pods[2:] {
		st.Edit(s.Builder, pod, st.Unready)
	}
	assert.Equal(t, []string{"web-0"}, s.evictsFirst())
}

func TestAWorkloadsLastReadyPodNeedsConsent(t *testing.T) {
	s := newScene(t, 3)
	pods := s.Deployment("web", []string{"n0", "n1"})
	st.Edit(s.Builder, pods[1], st.Unready)
	p := s.build(replaceSpec(""))
	assert.Empty(t, p.Downtime)
	require.Len(t, p.Blockers, 1)
	assert.Contains(t, p.Blockers[0].Message, "its last ready pod, web-0, stays")

	r := s.open("r", replaceSpec(""))
	h := s.draining(r, "n0")
	r.Consents = []string{requireOne(t, s.next(r, h).Blockers, status.PodsNotReady).Consent}
	assert.Equal(t, []string{"web-0"}, podNames(s.next(r, h).Evict))
}

func TestAPDBThatWouldLetEveryPodGoDoesNotTakeTheLast(t *testing.T) {
	s := newScene(t, 3)
	s.Deployment("web", []string{"n0", "n0"})
	s.PDB("web", "app=web", st.MaxUnavailable("100%"))
	s.Deployment("api", []string{"n0", "n0"}, st.Labels("tier=shared"))
	s.Deployment("db", []string{"n1", "n2"}, st.Labels("tier=shared"))
	s.PDB("shared", "tier=shared", st.MaxUnavailable("2"))
	assert.Equal(t, []string{"api-0", "web-0"}, s.evictsFirst())
}

func TestAvailabilityIsCountedOverADeploymentsReplicaSets(t *testing.T) {
	s := newScene(t, 3)
	s.Deployment("old", []string{"n0"})
	s.Deployment("new", []string{"n0"})
	s.Over("web", rollingUpdate(2, 0), "old", "new")
	assert.Empty(t, s.build(replaceSpec("")).Downtime)
	assert.Equal(t, []string{"new-0"}, s.evictsFirst())
}

func TestADrainLeavesRoomForWhatAControllerIsAboutToRemove(t *testing.T) {
	for name, arrange := range map[string]func(*scene){
		"a rolling update": func(s *scene) {
			s.Deployment("old", []string{"n1"})
			s.Deployment("new", []string{"n0"})
			s.Over("web", rollingUpdate(2, 1), "old", "new")
			s.PDB("web", "", st.MaxUnavailable("1"))
		},
		"a lone replica's update": func(s *scene) {
			s.Deployment("old", []string{"n0"})
			s.Deployment("new", []string{"n1"}, st.Unready)
			s.Over("web", rollingUpdate(1, 0), "old", "new")
		},
		"a scale-down to one": func(s *scene) {
			s.Deployment("set", []string{"n0", "n1", "n2"})
			s.Over("web", rollingUpdate(1, 0), "set")
		},
		"a StatefulSet's update": func(s *scene) {
			s.StatefulSet("db", []string{"n1", "n0"})
			st.Edit(s.Builder, s.Cluster.StatefulSet("default", "db"), func(set *appsv1.StatefulSet) {
				set.Spec.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
				set.Status = appsv1.StatefulSetStatus{CurrentRevision: "1", UpdateRevision: "2", UpdatedReplicas: 1}
			})
		},
	} {
		s := newScene(t, 3)
		arrange(s)
		assert.Empty(t, s.evictsFirst(), name)
	}
}

func TestAMachineIsBackOnlyAfterMinReadySeconds(t *testing.T) {
	for age, want := range map[time.Duration][]string{14 * time.Second: nil, 16 * time.Second: {"db-0"}} {
		s := newScene(t, 3)
		pods := s.StatefulSet("db", []string{"n0", "n1", "n2"})
		st.Edit(s.Builder, s.Cluster.StatefulSet("default", "db"), func(set *appsv1.StatefulSet) {
			set.Spec.MinReadySeconds, set.Spec.PodManagementPolicy = 15, appsv1.ParallelPodManagement
		})
		st.Edit(s.Builder, pods[1], st.Since(s.now.Add(-age)))
		s.PDB("db", "app=db", st.MaxUnavailable("1"))
		assert.Equal(t, want, s.evictsFirst(), age)
	}
}

func TestACustomOwnersSizeComesFromItsScale(t *testing.T) {
	const owner = types.UID("CloneSet/default/web")
	clone := st.OwnedBy("apps.kruise.io/v1alpha1", "CloneSet", "web")
	for name, tt := range map[string]struct {
		scale snapshot.Scale
		want  status.Reason
	}{
		"a sibling has yet to be created": {snapshot.Scale{Replicas: 2}, status.PodsNotReady},
		"it may not be read":              {snapshot.Scale{Refusal: "cannot get clonesets/scale"}, status.Misconfigured},
	} {
		s := newScene(t, 3)
		s.Pod("web-a", "n0", clone)
		s.Cluster.SetScales(map[types.UID]snapshot.Scale{owner: tt.scale})
		r := s.open("r", replaceSpec(""))
		batch := s.next(r, s.draining(r, "n0"))
		assert.Empty(t, batch.Evict, name)
		requireOne(t, batch.Blockers, tt.want)
	}
}

func TestAnOwnerWithNoScaleIsNotTakenForLoneWhileItsOtherPodMoves(t *testing.T) {
	s := newScene(t, 3)
	owner := st.OwnedBy("example.com/v1", "Pair", "web")
	s.Pod("web-a", "n0", owner)
	moving := s.Pod("web-b", "n1", owner)
	r := s.open("r", replaceSpec(""))
	s.Cluster.Delete(moving)
	assert.Empty(t, s.next(r, s.draining(r, "n0")).Evict)
}

func TestAFormat1LedgerExcusesADeploymentThroughItsReplicaSet(t *testing.T) {
	s := newScene(t, 3)
	pods := s.Deployment("set", []string{"n0", "n1", "n2"})
	s.Over("web", rollingUpdate(3, 0), "set")
	st.Edit(s.Builder, pods[2], st.Unready)
	r := s.open("r", replaceSpec(""))
	r.Deficits = map[types.UID]int{controllerOf(pods[0]): 1}
	assert.Equal(t, []string{"set-0"}, podNames(s.next(r, s.draining(r, "n0")).Evict))
}

func TestReplacementsThatAreUndoneTogetherTakeTurns(t *testing.T) {
	s := newScene(t, 2)
	r := s.open("r", replaceSpec(""))
	for _, name := range []string{"n0", "n1"} {
		s.join("for-"+name, "a", "")
		r.Add(&ledger.Hold{Node: name, Route: ledger.Replace, Revoked: ledger.Requeued, Replacement: ledger.Machine{Pool: web, ID: "for-" + name}})
	}
	s.Deployment("web", []string{"for-n0", "for-n1"})
	undo := func(h *ledger.Hold) []string {
		return podNames(s.facts().NextEvictions(Drain{Rollout: r, Hold: h, Node: s.Cluster.Node(h.Replacement.ID)}).Evict)
	}
	assert.Equal(t, []string{"web-0"}, undo(r.Holds[0]))
	assert.Empty(t, undo(r.Holds[1]))
}

func TestATemplateThatNamesItsNodeBlocksThatNode(t *testing.T) {
	s := newScene(t, 2)
	s.Deployment("pinned", []string{"n0"}, func(pod *corev1.Pod) { pod.Spec.NodeName = "n0" })
	r := s.open("r", replaceSpec("budget: {maxDisrupted: 2}"))
	b := requireOne(t, s.facts().Admit(r).Blockers, status.PodsUnschedulable)
	assert.Contains(t, b.Message, "sets spec.nodeName to this node")
	assert.Equal(t, []string{"n1"}, heldNodes(r))
}

func TestAPodThatKeepsComingBackPastTheCordonPauses(t *testing.T) {
	s := newScene(t, 2)
	r := s.open("r", replaceSpec(""))
	h := s.draining(r, "n0")
	pod := s.Pod("agent", "n0", st.OwnedBy("example.com/v1", "Agent", "a"), st.Since(s.now.Add(time.Minute)))
	for range maxReturns {
		batch := s.next(r, h)
		require.Equal(t, []string{"agent"}, podNames(batch.Evict))
		h.CountReturns(batch.Returns(map[types.UID]bool{pod.UID: true}))
	}
	batch := s.next(r, h)
	assert.Empty(t, batch.Evict)
	r.Consents = []string{requireOne(t, batch.Blockers, status.PodsReturning).Consent}
	assert.Zero(t, s.next(r, h).Left, "it ends with the node")
}

func TestDrainingNodesAreSealedWhileAPodThatToleratesThemMoves(t *testing.T) {
	s := newScene(t, 3)
	r := s.open("r", replaceSpec(""))
	first, second := s.draining(r, "n0"), s.draining(r, "n1")
	pods := s.Deployment("addon", []string{"n0", "n1"}, st.Tolerates(""), st.Since(s.now))
	batch := s.next(r, first)
	assert.Equal(t, []string{"addon-0"}, podNames(batch.Evict))
	assert.Equal(t, []string{"n0", "n1"}, batch.Seal)
	requireOne(t, s.next(r, second).Blockers, status.PodsNotReady)
	assert.Empty(t, s.next(r, second).Seal)

	st.Edit(s.Builder, pods[0], st.Terminating)
	s.edit("n1", st.Allocatable("pods=0"))
	assert.Equal(t, []string{"n0"}, s.next(r, first).Seal, "again, once its kubelet has put the number back")
}

func TestAPodThatToleratesEveryTaintNeedsRoomOnAnotherNode(t *testing.T) {
	s := newScene(t, 2)
	s.Deployment("addon", []string{"n0", "n1"}, st.Tolerates(""), st.Requests("cpu=3"))
	assert.NotEmpty(t, s.build("kind: ScaleDownNodes\npools: [asg/web]\nnodes: [n0]").Blockers)
}

func TestNoApprovalLetsMorePodsEndWithTheirNodeThanTheirPDBAllows(t *testing.T) {
	s := newScene(t, 2)
	r := s.open("r", replaceSpec(""))
	d := Drain{Rollout: r, Hold: s.draining(r, "n0"), Node: s.Cluster.Node("n0")}
	pods := s.Deployment("addon", []string{"n0", "n0"}, st.Since(s.now))
	s.PDB("addon", "app=addon", st.MaxUnavailable("1"))
	assert.Contains(t, s.facts().LastEvictions(d, pods).Blockers[0].Message, "2 pods have come back")
	s.PDB("addon", "app=addon", st.MaxUnavailable("2"))
	assert.Len(t, s.facts().LastEvictions(d, pods).Evict, 2)
}

func TestThePlanListsJobsThatAreWaitedForAndJobsThatRestart(t *testing.T) {
	s := newScene(t, 3)
	s.Job("export", []string{"n0"}, batchv1.JobSpec{BackoffLimit: new(int32(0))})
	s.Job("index", []string{"n1"}, batchv1.JobSpec{})
	p := s.build(replaceSpec(""))
	require.Len(t, p.Blockers, 1)
	assert.Equal(t, []string{"pod/default/export-0", "job/default/export"}, p.Blockers[0].Objects)
	assert.Equal(t, Node{Name: "n0", Zone: "a", Pool: web, Drift: "an old image", Pods: 1, LaunchIn: []string{"a"}}, p.Nodes[2], "its node goes last")
	require.Len(t, p.Restarts, 1)
	assert.Equal(t, "job/default/index", p.Restarts[0].Object)
}

func TestDrainsTogetherSpendNoMoreRetriesThanAJobHas(t *testing.T) {
	s := newScene(t, 3)
	s.Job("job", []string{"n0", "n1", "n1"}, batchv1.JobSpec{BackoffLimit: new(int32(2))})
	r := s.open("r", replaceSpec(""))
	first, second := s.draining(r, "n0"), s.draining(r, "n1")
	assert.Equal(t, []string{"job-0"}, podNames(s.next(r, first).Evict))
	batch := s.next(r, second)
	assert.Equal(t, []string{"job-1"}, podNames(batch.Evict))
	requireOne(t, batch.Blockers, status.WorkInProgress)
}

func TestAnEvacuationLeavesDataAndWorkWhereTheyAre(t *testing.T) {
	s := newScene(t, 3)
	s.Job("export", []string{"n0"}, batchv1.JobSpec{BackoffLimit: new(int32(0))})
	s.StatefulSet("solr", []string{"n0"}, st.EmptyDir)
	s.Deployment("web", []string{"n0"})
	p := s.build("kind: EvacuateZone\nzone: a")
	assert.Empty(t, p.Blockers)
	assert.Equal(t, 1, p.PodsMoved)
	assert.Len(t, p.Staying, 2)
}

func TestALoneReplicaInMidUpdateStaysWhileItsEvictedSuccessorIsRecreated(t *testing.T) {
	s := newScene(t, 3)
	s.Deployment("old", []string{"n0"})
	successor := s.Deployment("new", []string{"n0"}, st.Unready)[0]
	s.Over("web", rollingUpdate(1, 0), "old", "new")
	st.Edit(s.Builder, successor, func(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{Time: s.now} })
	assert.Empty(t, s.evictsFirst())
}

func TestNoReplacementIsLaunchedForAJobWhoseRetriesTheNodesInFlightUseUp(t *testing.T) {
	s := newScene(t, 3)
	s.Job("job", []string{"n0", "n1", "n2"}, batchv1.JobSpec{BackoffLimit: new(int32(1))})
	r := s.open("r", replaceSpec("budget: {maxDisrupted: 3}"))
	s.admit(r)
	require.Len(t, r.Holds, 3)
	assert.False(t, r.Holds[0].JobsFirst)
	for _, h := range r.Holds[1:] {
		assert.True(t, h.JobsFirst)
		requireOne(t, s.facts().AwaitedJobs(r, h), status.WorkInProgress)
	}
}

func TestThePlanNamesTheJobsOfABlockedNode(t *testing.T) {
	s := newScene(t, 3)
	s.Job("job", []string{"n0"}, batchv1.JobSpec{})
	s.StatefulSet("solr", []string{"n0"}, st.EmptyDir)
	p := s.build(replaceSpec(""))
	require.Len(t, p.Restarts, 1)
	assert.Equal(t, "job/default/job", p.Restarts[0].Object)
}

func TestAWaitForATurnNamesTheDeletedNodeUnderASibling(t *testing.T) {
	s := newScene(t, 3)
	s.Deployment("web", []string{"n0", "gone"})
	r := s.open("r", replaceSpec(""))
	wait := requireOne(t, s.next(r, s.draining(r, "n0")).Blockers, status.PodsNotReady)
	assert.Contains(t, wait.Message, "the Node under web-1, gone, has been deleted")
}
