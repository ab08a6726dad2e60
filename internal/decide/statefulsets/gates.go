package statefulsets

import (
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
)

// maxSize bounds the work of a decision, which looks at every member.
const maxSize = 10_000

// Validate refuses sets that no budget could take to their targets. The error is a fault in the spec.
func Validate(sets []ledger.Set) error {
	voters, staying := 0, 0
	for i, set := range sets {
		if first := slices.IndexFunc(sets, func(s ledger.Set) bool { return s.StatefulSet == set.StatefulSet }); first < i {
			return fmt.Errorf("sets: %s and %s are both the StatefulSet %s", sets[first].Name, set.Name, set.StatefulSet)
		}
		if size := max(set.From, set.Replicas); size > maxSize {
			return fmt.Errorf("sets[%d].replicas: %d is above the limit of %d members", i, size, maxSize)
		}
		if set.Quorum {
			voters, staying = voters+set.From, staying+set.Replicas
		}
	}
	if voters > 0 && staying == 0 {
		return errors.New("sets: the last quorum member is never removed; keep one, or leave out quorum")
	}
	return nil
}

// Taken returns a blocker for each of these sets that a rollout holds already.
func Taken(l *ledger.Ledger, s spec.Spec, sets []ledger.Set) []status.Blocker {
	var blockers []status.Blocker
	for i := range sets {
		if other := l.SetHolder(s.Namespace, sets[i].StatefulSet); other != nil {
			v := view{Set: &sets[i], namespace: s.Namespace}
			blockers = append(blockers, status.Blocker{
				Reason: status.CompetingController, Objects: v.objects(), Message: fmt.Sprintf("%s is held by the rollout %s", v, other.ID),
				Remedies: []status.Remedy{status.Fix("let that one finish, or run tidegate abort " + text.Shell(other.ID))},
			})
		}
	}
	return blockers
}

// gates returns what stops the whole rollout. They look ahead to its end, so they come before any change.
func (s *survey) gates() []status.Blocker {
	var blockers []status.Blocker
	for _, v := range s.views {
		found := []*status.Blocker{s.rival(v)}
		if found[0] == nil && v.object != nil {
			found = append(s.zoneGates(v), s.loss(v), s.ownStorageLoss(v))
		}
		for _, b := range found {
			if b != nil {
				blockers = append(blockers, *b)
			}
		}
	}
	if least := s.census.leastSurge(); least != s.census.surge {
		blockers = append(blockers, s.surgeLimit(least))
	}
	return blockers
}

func (s *survey) rival(v view) *status.Blocker {
	b := &status.Blocker{Reason: status.CompetingController, Objects: v.objects()}
	switch {
	case (v.reading.Missing || v.object == nil) && (v.reading.Size > 0 || v.Replicas > 0):
		b.Wait = !v.reading.Missing // The cache may not have seen a new set yet.
		b.Message = fmt.Sprintf("%s no longer exists in namespace %s", v.Name, v.namespace)
		b.Remedies = []status.Remedy{status.Fix("create it again"), status.Abort("stop here; the sizes stay")}
	case v.reading.Autoscaler != "" && (v.From != v.Replicas || v.Found != nil):
		b.Objects = append([]string{"horizontalpodautoscaler/" + v.namespace + "/" + v.reading.Autoscaler}, b.Objects...)
		b.Message = fmt.Sprintf("the HorizontalPodAutoscaler %s sets the size of %s too", v.reading.Autoscaler, v)
		b.Remedies = []status.Remedy{status.Fix("delete the autoscaler"), status.Abort("leave the size to it")}
	case v.Found != nil:
		b.Manual = true
		b.Message = fmt.Sprintf("something else, such as GitOps, has changed the size of %s from %d to %d", v, v.Size, *v.Found)
		b.Remedies = []status.Remedy{status.Resume("make it leave the size alone, and then go on from there"), status.Abort("leave the size to it")}
	default:
		return nil
	}
	return b
}

// loss asks for consent where a removal deletes a volume that nothing has emptied.
func (s *survey) loss(v view) *status.Blocker {
	consent := fmt.Sprintf("volumes:%s:%d", v.StatefulSet, v.Replicas)
	if v.Owner.Empties || s.served(v) || s.r.Approved(consent) {
		return nil
	}
	doomed := s.doomed(v)
	if len(doomed) == 0 {
		return nil
	}
	keep := "set persistentVolumeClaimRetentionPolicy.whenScaled to Retain"
	if v.Owner.Name != "" {
		keep = "set the volumes' persistentVolumeReclaimPolicy to Retain"
	}
	return &status.Blocker{
		Reason: status.ApprovalRequired, Objects: v.objects(), Manual: true, Consent: consent,
		Message: fmt.Sprintf("scaling %s to %d deletes %s, and no data service empties the members first: %s",
			v, v.Replicas, text.Count(len(doomed), "volume"), text.List(doomed, maxNamed)),
		Remedies: []status.Remedy{status.Approve("give up their data"), status.Fix(keep)},
	}
}

// ownStorageLoss asks for consent where a removal ends a member that keeps its data in its pod or on its node.
func (s *survey) ownStorageLoss(v view) *status.Blocker {
	if v.Owner.Empties || s.served(v) {
		return nil
	}
	for _, m := range v.members[min(v.Replicas, len(v.members)):] {
		if m.pod == nil {
			continue
		}
		if b := s.Rules(s.r).OwnStorageLoss("", m.pod); b != nil {
			return b
		}
	}
	return nil
}

// doomed names the claims whose volumes are deleted with the members that go.
func (s *survey) doomed(v view) []string {
	retention := v.object.Spec.PersistentVolumeClaimRetentionPolicy
	if !v.Owner.Deletes && (retention == nil || retention.WhenScaled != appsv1.DeletePersistentVolumeClaimRetentionPolicyType) {
		return nil
	}
	var names []string
	for i := v.Replicas; i < v.Size; i++ {
		for _, name := range v.claimNames(v.first + i) {
			claim := s.Cluster.Claim(v.namespace, name)
			if claim == nil || claim.Spec.VolumeName == "" {
				continue
			}
			volume := s.Cluster.Volume(claim.Spec.VolumeName)
			if volume == nil || volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
				names = append(names, claim.Name)
			}
		}
	}
	return names
}

func (s *survey) surgeLimit(least int) status.Blocker {
	end, _ := s.census.totals()
	s.census.play(func(after census, _, _ int) { end, _ = after.totals() })
	return status.Blocker{
		Reason: status.SurgeLimit, Manual: true,
		Message: fmt.Sprintf("with maxSurge %d and maxUnavailable %d the rollout would stop at %s, where none may be added and none removed; the smallest maxSurge that finishes is %d",
			s.census.surge, s.census.unavailable, text.Count(end.size, "pod"), least),
		Remedies: []status.Remedy{status.ResumeWith("allow that surge", status.BudgetChange{MaxSurge: new(intstr.FromInt(least))})},
	}
}
