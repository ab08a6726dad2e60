// Package layout is the arithmetic of a StatefulSet's zones: which members could not come back after a restart, which
// moves fix that, and where a new member belongs.
//
// It judges a set by itself. Other pods that the set's spread constraint selects are not counted.
package layout

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/decide/placement"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	"github.com/tidegate/tidegate/internal/decide/steer"
)

// OrderLabel is "true" on the pods of a StatefulSet whose new members the webhook puts in ZoneFor's zone.
const OrderLabel = mark.Prefix + "zone-order"

// longestGap is how many ordinals in a row may have neither pod nor claim before Of stops looking for retained claims.
const longestGap = 100

// Layout is where a StatefulSet's members are, and the rule that their pods are scheduled by.
type Layout struct {
	// First is the ordinal of Members[0].
	First int
	// Members runs to the last ordinal that has a pod or a volume, which may be above the set's size.
	Members []Member
	// Zones are those that a member can be put in, sorted.
	Zones []string
	// Closed are other zones that the spread counts, though no new member can go there.
	Closed []string
	// MaxSkew is 0 if the set has no hard zone spread.
	MaxSkew, MinDomains int
	// Ordered means that a member starts only once all lower ordinals are ready.
	Ordered bool
}

// Member is one ordinal of a set.
type Member struct {
	// Zone is its volume's, or else its pod's. It is "" if it has neither.
	Zone string
	// Tied means that a volume keeps it in Zone. Any other member is free to restart elsewhere.
	Tied bool
}

// Of reads a set's layout. The set itself need not be in the cluster.
func Of(cluster *snapshot.Cluster, set *appsv1.StatefulSet) Layout {
	template := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
	l := Layout{First: FirstOrdinal(set), Zones: Zones(cluster, template), Ordered: set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement}
	for i := 0; i < len(l.Members)+longestGap; i++ {
		if m := member(cluster, set, l.First+i); m.Zone != "" {
			l.Members = append(l.Members, make([]Member, i-len(l.Members))...)
			l.Members = append(l.Members, m)
		}
	}
	for _, constraint := range template.Spec.TopologySpreadConstraints {
		if steer.HardZoneSpread(constraint) && snapshot.Selector(constraint.LabelSelector).Matches(labels.Set(template.Labels)) {
			l.obey(constraint, domains(cluster, template, constraint))
		}
	}
	return l
}

// obey adds a constraint. Of several, the strictest values hold.
func (l *Layout) obey(constraint corev1.TopologySpreadConstraint, domains []string) {
	if skew := int(constraint.MaxSkew); l.MaxSkew == 0 || skew < l.MaxSkew {
		l.MaxSkew = skew
	}
	l.MinDomains = max(l.MinDomains, int(ptr.Deref(constraint.MinDomains, 0)))
	for _, zone := range domains {
		if !slices.Contains(l.Zones, zone) && !slices.Contains(l.Closed, zone) {
			l.Closed = append(l.Closed, zone)
		}
	}
}

func member(cluster *snapshot.Cluster, set *appsv1.StatefulSet, ordinal int) Member {
	name := set.Name + "-" + strconv.Itoa(ordinal)
	var m Member
	if pod := cluster.Pod(set.Namespace, name); pod != nil && snapshot.Occupies(pod) {
		m.Zone = cluster.ZoneOf(pod)
	}
	for i := range set.Spec.VolumeClaimTemplates {
		claim := cluster.Claim(set.Namespace, set.Spec.VolumeClaimTemplates[i].Name+"-"+name)
		// A terminating claim goes with its pod, and the next pod gets a new one.
		if claim == nil || claim.DeletionTimestamp != nil {
			continue
		}
		if volume := cluster.Volume(claim.Spec.VolumeName); volume != nil {
			if zones, _ := placement.VolumeZones(cluster, volume); len(zones) == 1 {
				return Member{Zone: zones[0], Tied: true}
			}
		}
	}
	return m
}

// FirstOrdinal returns the ordinal of a set's first member.
func FirstOrdinal(set *appsv1.StatefulSet) int {
	return int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
}

// Ordinal returns the ordinal in the name of a set's pod.
func Ordinal(set, pod string) (ordinal int, ok bool) {
	digits, ok := strings.CutPrefix(pod, set+"-")
	n, err := strconv.ParseUint(digits, 10, 31)
	return int(n), ok && err == nil
}

// tie returns the zone that the member at an index is tied to, or "".
func (l Layout) tie(index int) string {
	if index < len(l.Members) && l.Members[index].Tied {
		return l.Members[index].Zone
	}
	return ""
}
