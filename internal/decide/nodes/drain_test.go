package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func TestADrainTakesNoMoreThanThePDBHasRoomFor(t *testing.T) {
	s := newScene(t, 3)
	s.Deployment("web", []string{"n0", "n0", "n0", "n1"})
	s.PDB("web", "app=web", snaptest.MaxUnavailable("2"))
	r := s.open("r", replaceSpec(""))

	batch := s.next(r, s.draining(r, "n0"))

	assert.Equal(t, []string{"web-0", "web-1"}, podNames(batch.Evict))
	assert.True(t, requireOne(t, batch.Blockers, status.PDBBlocked).Wait)
	assert.Equal(t, 3, batch.Left)
}

func TestReplicasWithoutAPDBMoveInTheOrderOfTheirNodesSlots(t *testing.T) {
	s := newScene(t, 3)
	s.Deployment("web", []string{"n0", "n1"})
	r := s.open("r", replaceSpec(""))
	first, second := s.draining(r, "n1"), s.draining(r, "n0")

	assert.Equal(t, []string{"web-1"}, podNames(s.next(r, first).Evict))
	batch := s.next(r, second)
	assert.Empty(t, batch.Evict)
	wait := requireOne(t, batch.Blockers, status.PodsNotReady)
	assert.Equal(t, "default/web-0 waits for its turn, because another pod of ReplicaSet default/web has to leave n1 first", wait.Message)
	assert.Contains(t, wait.Remedies[0].Text, "clear whatever holds up the drain of n1")
}

func TestAPodThatWaitsForAnUnreadySiblingBlamesNoOtherDrain(t *testing.T) {
	s := newScene(t, 3)
	pods := s.Deployment("web", []string{"n0", "n1", "n2"})
	r := s.open("r", replaceSpec(""))
	s.draining(r, "n1")
	second := s.draining(r, "n0")
	snaptest.Edit(s.Builder, pods[2], snaptest.Unready)

	wait := requireOne(t, s.next(r, second).Blockers, status.PodsNotReady)
	assert.Contains(t, wait.Message, "has 2 of 3 pods ready, so default/web-0 waits for its turn")
	assert.Contains(t, wait.Remedies[0].Text, "make its pods ready")
}

func TestAWorkloadThatWasUnhealthyAtTheStartIsNotWaitedFor(t *testing.T) {
	s := newScene(t, 3)
	pods := s.Deployment("web", []string{"n0", "n1", "n2"})
	snaptest.Edit(s.Builder, pods[2], snaptest.Unready)
	r := s.open("r", replaceSpec(""))

	assert.Equal(t, []string{"web-0"}, podNames(s.next(r, s.draining(r, "n0")).Evict))
}

func TestAnOrderedSetLosesOneMachineAtATimeWhateverItsPDBAllows(t *testing.T) {
	s := newScene(t, 3)
	pods := s.StatefulSet("db", []string{"n1", "n0", "n0"})
	s.PDB("db", "app=db", snaptest.MaxUnavailable("3"))
	r := s.open("r", replaceSpec(""))
	h := s.draining(r, "n0")
	assert.Equal(t, []string{"db-1"}, podNames(s.next(r, h).Evict))

	// Even an old failure counts here: the set would not recreate a member above an unready one.
	snaptest.Edit(s.Builder, pods[0], snaptest.Unready)
	r.Deficits = s.facts().NewRollout(r.Key, s.job(replaceSpec(""))).Deficits
	assert.Empty(t, s.next(r, h).Evict)
}

func TestFreePodsWaitWhileTheyCouldTakeTheRoomOfBoundOnes(t *testing.T) {
	for cpu, evicted := range map[string][]string{"cpu=3": nil, "cpu=1": {"web-0"}} {
		s := newScene(t, 2)
		s.join("spare-a", "a", "")
		s.join("spare-b", "b", "")
		db := s.StatefulSet("db", []string{"n0"}, snaptest.Requests("cpu=3"), s.Volumes(corev1.LabelTopologyZone))
		snaptest.Edit(s.Builder, s.Cluster.StatefulSet("default", "db"), func(set *appsv1.StatefulSet) {
			set.Spec.Template.Spec.Volumes = nil
			set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}}
		})
		s.Deployment("web", []string{"n1"}, snaptest.Requests(cpu))
		r := s.open("r", replaceSpec(""))
		free, bound := s.draining(r, "n1"), s.draining(r, "n0")

		assert.Equal(t, evicted, podNames(s.next(r, free).Evict), cpu)
		assert.Equal(t, []string{"db-0"}, podNames(s.next(r, bound).Evict))

		s.Cluster.Delete(db[0])
		assert.Equal(t, evicted, podNames(s.next(r, free).Evict), "%s, before the member is created again", cpu)
	}
}

func TestAPodWithNowhereToGoIsEvictedOnlyForARefillOrByConsent(t *testing.T) {
	full := func() *scene {
		s := newScene(t, 2)
		s.Deployment("web", []string{"n0", "n1"}, snaptest.Requests("cpu=3"))
		return s
	}
	s := full()
	r := s.open("r", replaceSpec("strategy: TerminateOnly"))
	assert.Equal(t, []string{"web-0"}, podNames(s.next(r, s.draining(r, "n0")).Evict))

	s = full()
	r = s.open("r", replaceSpec(""))
	h := s.draining(r, "n0")
	batch := s.next(r, h)
	assert.Empty(t, batch.Evict)
	b := requireOne(t, batch.Blockers, status.PodsUnschedulable)
	assert.False(t, b.Wait)

	r.Consents = []string{b.Consent}
	assert.Equal(t, []string{"web-0"}, podNames(s.next(r, h).Evict))
}

func TestNodesThatNeedARefillAndShareAPDBGoOneAtATime(t *testing.T) {
	s := newScene(t, 3)
	s.Deployment("web", []string{"n0", "n1", "n2"}, snaptest.Requests("cpu=3"))
	s.PDB("web", "app=web", snaptest.MaxUnavailable("1"))
	r := s.open("r", replaceSpec("strategy: TerminateOnly\nbudget: {maxDisrupted: 3}"))
	s.facts().Admit(r)

	assert.Empty(t, s.facts().Gate(r, r.Holds[0]).Blockers)
	s.ledger.GrantSlot(r.Holds[0])
	assert.Contains(t, requireOne(t, s.facts().Gate(r, r.Holds[1]).Blockers, status.PodsUnschedulable).Message, "share PDB default/web")
}

func TestAWorkloadThatHasRecoveredGetsItsFullCareBack(t *testing.T) {
	s := newScene(t, 3)
	pods := s.Deployment("web", []string{"n0", "n0"})
	snaptest.Edit(s.Builder, pods[1], snaptest.Unready)
	r := s.open("r", replaceSpec(""))
	h := s.draining(r, "n0")

	s.Cluster.Put(pods[1])
	s.facts().Admit(r)

	assert.Equal(t, []string{"web-0"}, podNames(s.next(r, h).Evict))
}

func TestFreeAndBoundPodsDoNotWaitForRefillsInTwoZonesAtOnce(t *testing.T) {
	for _, order := range [][2]string{{"n0", "n1"}, {"n1", "n0"}} {
		s := newScene(t, 2)
		s.StatefulSet("db", []string{"n0"}, snaptest.Requests("cpu=3"), s.Volumes(corev1.LabelTopologyZone))
		s.Deployment("web", []string{"n1"}, snaptest.Requests("cpu=3"))
		r := s.open("r", replaceSpec("strategy: TerminateOnly\nbudget: {maxDisrupted: 2}"))
		s.draining(r, order[0])
		s.facts().Admit(r)

		assert.Contains(t, requireOne(t, s.facts().Gate(r, r.HoldOn(order[1])).Blockers, status.PodsUnschedulable).Message, "refills in two zones")

		s.Cluster.Delete(s.Cluster.PodsOn(order[0])[0])
		assert.NotEmpty(t, s.facts().Gate(r, r.HoldOn(order[1])).Blockers, "before the evicted pod's successor exists")
	}
}

func TestAHandoverPodIsNotAskedForOverAndOver(t *testing.T) {
	s := newScene(t, 2)
	s.setPolicy(`drain: {handover: ["app=db"]}`)
	pod := s.Deployment("db", []string{"n0"})[0]
	s.PDB("db", "app=db", snaptest.MaxUnavailable("0"))
	r := s.open("r", replaceSpec(""))
	d := Drain{Rollout: r, Hold: s.draining(r, "n0"), Node: s.Cluster.Node("n0")}
	assert.Len(t, s.facts().NextEvictions(d).Evict, 1)

	d.Asked = map[types.UID]bool{pod.UID: true}
	assert.Empty(t, s.facts().NextEvictions(d).Evict)
}

func TestForceEndsATerminatingPodOnlyOnceItsGracePeriodIsOver(t *testing.T) {
	for left, overdue := range map[time.Duration]bool{time.Minute: false, -time.Minute: true} {
		s := newScene(t, 2)
		s.setPolicy("allowForce: true")
		pod := s.Deployment("web", []string{"n0"}, func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.NewTime(s.now.Add(left))) })[0]
		r := s.open("r", replaceSpec(""))
		r.Forced = append(r.Forced, pod.UID)

		batch := s.next(r, s.draining(r, "n0"))

		remedies := requireOne(t, batch.Blockers, status.PodsTerminating).Remedies
		assert.Equal(t, overdue, len(batch.Delete) == 1)
		assert.Equal(t, overdue, remedies[len(remedies)-1].Signal == status.SignalForce, "force is offered only where it acts")
	}
}

func TestStartingOnANodeThatCannotFinishConsentsToNothingElse(t *testing.T) {
	s := newScene(t, 1)
	s.StatefulSet("db", []string{"n0", "n0"})
	r := s.open("r", replaceSpec("strategy: TerminateOnly"))
	r.Consents = []string{requireOne(t, s.facts().Admit(r).Blockers, status.PodsUnschedulable).Consent}
	assert.False(t, AcceptsPending(r, "n0"))
	assert.Empty(t, s.facts().Admit(r).Blockers)

	assert.Empty(t, s.next(r, r.Holds[0]).Evict, "two members of an ordered set still do not go together")
}

func TestForcingAWorkloadsLastPodIsDowntime(t *testing.T) {
	s := newScene(t, 2)
	s.setPolicy("allowForce: true")
	pod := s.Deployment("web", []string{"n0"})[0]
	s.PDB("web", "app=web", snaptest.MaxUnavailable("0"))
	r := s.open("r", replaceSpec(""))
	r.Forced = append(r.Forced, pod.UID)

	batch := s.next(r, s.draining(r, "n0"))

	assert.Equal(t, []string{"web-0"}, podNames(batch.Delete))
	assert.Equal(t, "web", batch.TakesDown[pod.UID].Name)
}
