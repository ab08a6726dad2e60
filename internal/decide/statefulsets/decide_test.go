package statefulsets

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

// scene is a cluster with one node in each of the zones a, b and c, and one rollout.
type scene struct {
	*Facts
	b *snaptest.Builder
	r *ledger.Rollout
}

func newScene() *scene {
	b := snaptest.New()
	for _, zone := range []string{"a", "b", "c"} {
		b.Node(zone, zone)
	}
	r := &ledger.Rollout{Stage: ledger.Active, Spec: spec.Spec{Namespace: "default", Budget: spec.Budget{MaxSurge: spec.Count(-1), MaxUnavailable: spec.Count(1)}}}
	facts := budget.Facts{Cluster: b.Cluster, Ledger: ledger.New(), Policy: &policy.Policy{}, Now: snaptest.Epoch}
	return &scene{&Facts{Facts: &nodes.Facts{Facts: facts}, Joined: map[types.UID]bool{}}, b, r}
}

// set adds a Parallel set with hard zone spread, whose members and volumes are in zones such as "aabb".
func (s *scene) set(name, zones string, target int, edits ...func(*appsv1.StatefulSet)) *ledger.Set {
	s.b.StatefulSet(name, strings.Split(zones, ""), s.b.Volumes(corev1.LabelTopologyZone), snaptest.Spread(corev1.LabelTopologyZone))
	snaptest.Edit(s.b, snaptest.Edit(s.b, s.Cluster.StatefulSet("default", name), func(set *appsv1.StatefulSet) {
		set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
		set.Spec.VolumeClaimTemplates = make([]corev1.PersistentVolumeClaim, 1)
		set.Spec.VolumeClaimTemplates[0].Name = "data"
	}), edits...)
	s.r.Resize.Sets = append(s.r.Resize.Sets, ledger.Set{Set: spec.Set{Name: name, Replicas: target}, StatefulSet: name, From: len(zones), Size: len(zones)})
	s.Readings = append(s.Readings, Reading{Size: len(zones), Version: "1"})
	return &s.r.Resize.Sets[len(s.Readings)-1]
}

func ordered(set *appsv1.StatefulSet) {
	set.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
}

func (s *scene) next() Decision {
	s.Reconcile(s.r)
	return s.Decide(s.r)
}

// blocker returns the one thing that stops the rollout.
func (s *scene) blocker(t *testing.T, reason status.Reason) status.Blocker {
	t.Helper()
	d := s.next()
	require.Equal(t, Wait, d.Verb)
	require.Len(t, d.Blockers, 1)
	require.Equal(t, reason, d.Blockers[0].Reason, d.Blockers[0].Message)
	return d.Blockers[0]
}

func TestAStepWhoseReplyWasLostIsNeitherRepeatedNorForgotten(t *testing.T) {
	for name, c := range map[string]struct {
		reading Reading
		after   time.Duration
		size    int
		open    bool
	}{
		"written":                     {Reading{Size: 2, Version: "2"}, 0, 2, false},
		"may still be written":        {Reading{Size: 3, Version: "1"}, 0, 3, true},
		"beaten by another write":     {Reading{Size: 3, Version: "2"}, 0, 3, false},
		"not written before its time": {Reading{Size: 3, Version: "1"}, time.Minute, 3, false},
	} {
		s := newScene()
		set := s.set("db", "abc", 1)
		s.r.Resize.Step = &ledger.Step{To: 2, Version: "1", Until: s.Now.Add(time.Second)}
		s.r.Abort()
		s.Readings[0], s.Now = c.reading, s.Now.Add(c.after)

		assert.Equal(t, map[bool]Verb{true: Wait, false: Finish}[c.open], s.next().Verb, name)
		assert.Equal(t, c.size, set.Size, name)
		assert.Nil(t, set.Found, name)
	}
}

func TestARolloutOutlivesItsLastStepToSeeARevert(t *testing.T) {
	s := newScene()
	s.set("db", "abc", 3).From = 4
	s.r.Resize.Changed = s.Now
	assert.Equal(t, Wait, s.next().Verb)
	s.Now = s.Now.Add(watchFor)
	assert.Equal(t, Finish, s.next().Verb)
	s.Readings[0].Size = 4
	s.blocker(t, status.CompetingController)
}

func TestAnExclusionStaysUntilItsPodIsGone(t *testing.T) {
	s := newScene()
	s.set("db", "abc", 2).Size, s.Readings[0].Size = 2, 2
	s.r.Resize.Leaving = &ledger.Departure{Ordinal: 2, Undos: []data.Undo{{Kind: data.PersistentExclusion, Name: "db-2"}}}
	s.r.Abort()
	s.blocker(t, status.PodsTerminating)
	s.Cluster.Delete(s.Cluster.Pod("default", "db-2"))
	assert.Equal(t, Release, s.next().Verb)
}

func TestZoneSkewIsJudgedAtTheTarget(t *testing.T) {
	s := newScene()
	s.set("db", "abcabcabc", 6, ordered)
	assert.Equal(t, Action{Verb: Begin, Ordinal: 8}, s.next().Action)

	s = newScene()
	s.set("db", "aaabbbccc", 6, ordered)
	b := s.blocker(t, status.ZoneSkew)
	assert.Contains(t, b.Message, "5 pods would be Pending after a restart; a size of 1 is safe; 4 moves would mend it")
	s.r.Consents = []string{b.Consent}
	assert.Equal(t, Action{Verb: Begin, Ordinal: 8}, s.next().Action)
}

func TestOneApprovalNeverMovesAMemberTwice(t *testing.T) {
	s := newScene()
	s.set("db", "aabb", 4)
	s.r.Spec.Rebalance = true
	s.r.Consents = []string{s.blocker(t, status.ZoneSkew).Consent}
	require.Equal(t, Action{Verb: Begin, Ordinal: 1, Zone: "c"}, s.next().Action)

	// The member has come back in its old zone.
	s.r.Resize.Leaving = &ledger.Departure{Ordinal: 1, Zone: "c", Committed: true}
	s.r.Resize.Left()
	assert.NotContains(t, s.r.Consents, s.blocker(t, status.ZoneSkew).Consent)
}

func TestThePlanShowsMovesAndTheBudgetThatTheyLack(t *testing.T) {
	s := newScene()
	s.set("db", "aabb", 4)
	s.r.Spec.Rebalance, s.r.Spec.Budget.MaxUnavailable = true, spec.Count(0)
	p := s.Build(s.r)
	assert.Equal(t, []Step{{Action: "Move", Pod: "db-1", Zone: "c"}}, p.Steps)
	assert.Equal(t, []nodes.Zone{{Name: "a", Before: 2, After: 1}, {Name: "b", Before: 2, After: 2}, {Name: "c", After: 1}}, p.Sets[0].Zones)
	require.Len(t, p.Blockers, 2)
	assert.Equal(t, status.BudgetExhausted, p.Blockers[1].Reason)
	assert.Equal(t, 1, *p.Blockers[1].Remedies[0].Input.Budget.MaxUnavailable)
}

func TestDeletedVolumesNeedApprovalUnlessSomethingEmptiesThem(t *testing.T) {
	for name, c := range map[string]struct {
		owner   ledger.Owner
		service string
		policy  corev1.PersistentVolumeReclaimPolicy
		want    Verb
	}{
		"an operator that only deletes": {ledger.Owner{Deletes: true}, "", corev1.PersistentVolumeReclaimDelete, Wait},
		"one that empties first":        {ledger.Owner{Deletes: true, Empties: true}, "", corev1.PersistentVolumeReclaimDelete, Begin},
		"a data service":                {ledger.Owner{Deletes: true}, "logs", corev1.PersistentVolumeReclaimDelete, Begin},
		"a retained volume":             {ledger.Owner{Deletes: true}, "", corev1.PersistentVolumeReclaimRetain, Begin},
		"a claim that stays":            {ledger.Owner{}, "", corev1.PersistentVolumeReclaimDelete, Begin},
	} {
		s := newScene()
		s.set("db", "abc", 2).Owner, s.r.Spec.DataService = c.owner, c.service
		snaptest.Edit(s.b, s.Cluster.Volume("pv-data-db-2"), func(v *corev1.PersistentVolume) { v.Spec.PersistentVolumeReclaimPolicy = c.policy })
		assert.Equal(t, c.want, s.next().Verb, name)
	}
}

func TestANewMemberCountsOnceItHasJoinedAndThenTakesTheData(t *testing.T) {
	s := newScene()
	s.set("old", "ab", 0)
	s.set("new", "ab", 2).From = 0
	s.r.Spec.DataService, s.r.Spec.Budget.MaxUnavailable = "logs", spec.Count(0)
	s.r.Resize.Leaving = &ledger.Departure{Ordinal: 1}
	assert.Contains(t, s.blocker(t, status.PodsNotReady).Message, "new-0 has not joined the data service logs")

	survivors := func(joined string) (pods []string) {
		s.Joined[s.Cluster.Pod("default", joined).UID] = true
		for _, m := range s.next().Drain.Survivors {
			pods = append(pods, m.Pod)
		}
		return pods
	}
	assert.Equal(t, []string{"old-0", "new-0", "new-1"}, survivors("new-0"))
	assert.Equal(t, []string{"new-0", "new-1"}, survivors("new-1"))
}

func TestTheDataServiceIsToldACachedMembersAddress(t *testing.T) {
	s := newScene()
	s.set("db", "abc", 2)
	s.Cluster.Put(snapshot.Trim(snaptest.Edit(s.b, s.Cluster.Pod("default", "db-2"), func(pod *corev1.Pod) { pod.Status.PodIP = "127.0.0.2" })))
	s.r.Spec.DataService, s.r.Resize.Leaving = "logs", &ledger.Departure{Ordinal: 2}
	assert.Equal(t, data.Member{Namespace: "default", Pod: "db-2", IP: "127.0.0.2", Ready: true}, s.next().Drain.Member)
}

func TestAnImpairedZoneNeitherLosesMembersNorLendsThemToTheBudget(t *testing.T) {
	s := newScene()
	s.set("db", "abc", 2)
	s.Policy.Zones.OnImpaired, s.Impaired = policy.PauseAffected, map[string]string{"c": "a shift"}
	s.blocker(t, status.ZoneImpaired)

	s.Impaired = map[string]string{"a": "a shift"}
	assert.Equal(t, Begin, s.next().Verb)
	s.r.Spec.Budget.MaxUnavailable = spec.Count(0)
	assert.Contains(t, s.blocker(t, status.PodsNotReady).Message, "db-0 is in an impaired zone")
}

func TestADataServiceLosesOneMemberAtATimeOverAllRollouts(t *testing.T) {
	s := newScene()
	s.set("db", "abc", 2)
	s.r.Spec.DataService = "logs"
	s.Ledger.Rollouts = []*ledger.Rollout{{Key: ledger.Key{ID: "other"}, Spec: s.r.Spec, Resize: ledger.Resize{Leaving: &ledger.Departure{}}}}
	s.blocker(t, status.BudgetExhausted)
}

func TestImpossibleSetsAreRefused(t *testing.T) {
	db := ledger.Set{Set: spec.Set{Name: "db", Replicas: 3}, StatefulSet: "db"}
	twice, huge := db, db
	twice.Name, huge.Replicas = "queue/main", 2_000_000_000
	assert.EqualError(t, Validate([]ledger.Set{db, twice}), "sets: db and queue/main are both the StatefulSet db")
	assert.EqualError(t, Validate([]ledger.Set{huge}), "sets[0].replicas: 2000000000 is above the limit of 10000 members")
}

func TestAnyOutsideChangeOfSizeStopsTheRolloutUntilItIsResumed(t *testing.T) {
	for name, c := range map[string]struct {
		target  int
		reading Reading
		from    int
	}{
		"down to the target":   {1, Reading{Size: 1}, 1},
		"below the target":     {2, Reading{Size: 1}, 1},
		"up to the target":     {5, Reading{Size: 5}, 3},
		"away from it":         {5, Reading{Size: 1}, 1},
		"deleted on its way":   {0, Reading{Missing: true}, 0},
		"up, against a shrink": {1, Reading{Size: 4}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			set := s.set("db", "abc", c.target)
			s.Readings[0] = c.reading
			assert.True(t, s.blocker(t, status.CompetingController).Manual)

			s.r.Resume()
			s.Reconcile(s.r)
			assert.Nil(t, set.Found)
			assert.Equal(t, [2]int{c.from, c.reading.Size}, [2]int{set.From, set.Size})
		})
	}
}

func TestMembersThatSomeoneElseRemovedComeBackAsNewOnes(t *testing.T) {
	s := newScene()
	s.set("db", "a", 3).Quorum = true
	set := &s.r.Resize.Sets[0]
	set.From, set.Size = 3, 3
	s.blocker(t, status.CompetingController)
	s.r.Resume()
	require.Equal(t, Action{Verb: Add, Size: 2}, s.next().Action)

	set.Size, s.Readings[0].Size = 2, 2
	snaptest.Edit(s.b, s.Cluster.StatefulSet("default", "db"), func(set *appsv1.StatefulSet) { *set.Spec.Replicas = 2 })
	assert.Contains(t, s.blocker(t, status.PodsNotReady).Message, "db-1 has not been created")
}

func TestAnAbortEndsAfterSomeoneElseHasRemovedTheLeavingMember(t *testing.T) {
	for _, target := range []int{1, 2} {
		s := newScene()
		s.set("db", "abc", target)
		s.r.Resize.Leaving = &ledger.Departure{Ordinal: 2, Undos: []data.Undo{{Kind: data.PersistentExclusion, Name: "db-2"}}}
		s.Readings[0].Size = 2
		s.blocker(t, status.CompetingController)
		s.r.Abort()
		s.blocker(t, status.PodsTerminating)
		s.Cluster.Delete(s.Cluster.Pod("default", "db-2"))
		assert.Equal(t, Release, s.next().Verb)
	}
}

func TestAMigrationIsAWaitWhateverTheEngineCallsIt(t *testing.T) {
	s := newScene()
	s.set("db", "abc", 2)
	s.r.Spec.DataService, s.r.Resize.Leaving = "logs", &ledger.Departure{Ordinal: 2}
	for progress, want := range map[data.Progress]string{
		{Held: 4, Why: "no room"}: "no room",
		{Held: 4, Moving: true}:   "it says that data is moving, but the member has got no emptier within pauseAfter (shard copies left: 4)",
	} {
		b := s.next().Stalled(progress)
		assert.Equal(t, "the data service logs does not empty default/db-2: "+want, b.Message)
		assert.True(t, b.Wait)
	}
}

// rebalancing has approved the moves of the set db, whose volumes are made in these zones only.
func rebalancing(t *testing.T, zones string, volumeZones ...string) *scene {
	s := newScene()
	s.set("db", zones, len(zones), func(set *appsv1.StatefulSet) { set.Spec.VolumeClaimTemplates[0].Spec.StorageClassName = new("disk") })
	s.Cluster.Put(&storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "disk"}, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		AllowedTopologies: []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelTopologyZone, Values: volumeZones}}}},
	})
	s.r.Spec.Rebalance = true
	s.r.Consents = []string{s.blocker(t, status.ZoneSkew).Consent}
	s.Reconcile(s.r)
	return s
}

func TestAMemberKeepsItsClaimUntilItFitsInItsNewZone(t *testing.T) {
	editNode := func(edit func(*corev1.Node)) func(*scene) {
		return func(s *scene) { snaptest.Edit(s.b, s.Cluster.Node("c"), edit) }
	}
	for name, c := range map[string]struct {
		spoil func(*scene)
		cause string
	}{
		"a full node": {editNode(snaptest.Allocatable("pods=0")), "pod"},
		"a cordon":    {editNode(snaptest.Cordoned), "cordoned"},
		"a repellent": {func(s *scene) { s.b.Pod("rival", "c", snaptest.Apart(corev1.LabelHostname, "app=db")) }, "anti-affinity"},
		"no new volume there": {func(s *scene) {
			snaptest.Edit(s.b, s.Cluster.StorageClass("disk"), func(class *storagev1.StorageClass) {
				class.AllowedTopologies[0].MatchLabelExpressions[0].Values = []string{"a", "b"}
			})
		}, "volume"},
		"another claim in the old zone": {func(s *scene) {
			snaptest.Edit(s.b, s.Cluster.Pod("default", "db-1"), snaptest.Mounts(s.b.Claim("shared", corev1.LabelTopologyZone, "a").Name))
		}, "volume"},
		"a cordon, and no pod to judge by": {func(s *scene) {
			s.Cluster.Delete(s.Cluster.Pod("default", "db-1"))
			editNode(snaptest.Cordoned)(s)
		}, "cordoned"},
	} {
		t.Run(name, func(t *testing.T) {
			s := rebalancing(t, "aabb", "a", "b", "c")
			require.Equal(t, Begin, s.next().Verb)
			c.spoil(s)
			b := s.blocker(t, status.PodsUnschedulable)
			assert.Regexp(t, "^default/db-1 could not start in c, so it is not moved: 0 of 3 nodes fit: .*"+c.cause, b.Message)
			assert.Contains(t, s.Build(s.r).Blockers, b.Pause("", time.Time{}))

			s.r.Resize.Leaving = &ledger.Departure{Ordinal: 1, Zone: "c"}
			assert.Equal(t, b, s.blocker(t, status.PodsUnschedulable), "it is asked again before the commit")
			s.r.Consents = append(s.r.Consents, b.Consent)
			assert.Equal(t, Move, s.next().Verb)
		})
	}
}

func TestThePlanGivesEachPlaceToOneMovingMember(t *testing.T) {
	s := rebalancing(t, "aaabbb", "a", "b", "c")
	s.r.Consents, s.r.Resize.Sets[0].Moves = nil, nil
	snaptest.Edit(s.b, s.Cluster.Node("c"), snaptest.Allocatable("pods=1"))
	p := s.Build(s.r)
	require.Len(t, p.Blockers, 2)
	assert.Equal(t, []string{"pod/default/db-5"}, p.Blockers[1].Objects)
	assert.Empty(t, p.Unknown)

	snaptest.Edit(s.b, s.Cluster.Node("c"), snaptest.Allocatable("pods=2"))
	snaptest.Edit(s.b, s.Cluster.StorageClass("disk"), func(class *storagev1.StorageClass) { class.VolumeBindingMode = nil })
	p = s.Build(s.r)
	assert.Len(t, p.Blockers, 1)
	require.Len(t, p.Unknown, 2)
	assert.Contains(t, p.Unknown[0].Message, "whether it fits in c: ")
}

func TestANewVoterWaitsOnlyForOneThatIsStopping(t *testing.T) {
	for name, c := range map[string]struct {
		size, replicas int32
		owner          ledger.Owner
		want           Verb
	}{
		"we are emptying it":            {3, 3, ledger.Owner{}, Add},
		"its operator is emptying it":   {2, 3, ledger.Owner{Name: "main", Empties: true}, Add},
		"its operator has let it go":    {2, 2, ledger.Owner{Name: "main", Empties: true}, Wait},
		"it is stopping":                {2, 2, ledger.Owner{}, Wait},
		"the cache has not seen it yet": {2, 3, ledger.Owner{}, Wait},
	} {
		s := newScene()
		old := s.set("old", "abc", 0, func(set *appsv1.StatefulSet) { *set.Spec.Replicas = c.replicas })
		old.Quorum, old.Owner, old.Size, s.Readings[0].Size = true, c.owner, int(c.size), int(c.size)
		s.set("new", "", 3).Quorum = true
		s.r.Resize.Leaving = &ledger.Departure{Ordinal: 2}
		assert.Equal(t, c.want, s.next().Verb, name)
	}
}

func TestRemovingAMemberWithNoClaimNeedsApprovalUnlessItIsEmptiedFirst(t *testing.T) {
	s := newScene()
	s.b.StatefulSet("solr", []string{"a", "b", "c"}, snaptest.EmptyDir)
	s.r.Resize.Sets = []ledger.Set{{Set: spec.Set{Name: "solr", Replicas: 2}, StatefulSet: "solr", From: 3, Size: 3}}
	s.Readings = []Reading{{Size: 3, Version: "1"}}
	asks := s.blocker(t, status.ApprovalRequired)

	s.r.Spec.DataService = "search"
	assert.Equal(t, Begin, s.next().Verb)
	s.r.Spec.DataService, s.r.Consents = "", []string{asks.Consent}
	assert.Equal(t, Begin, s.next().Verb)
}
