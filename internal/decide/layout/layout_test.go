package layout_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/decide/layout"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

const zone = corev1.LabelTopologyZone

// parse reads one letter for each member: the zone of its volume, a capital for a pod with no volume, or _ for neither.
func parse(members string) layout.Layout {
	l := layout.Layout{Zones: []string{"a", "b", "c"}, MaxSkew: 1}
	for letter := range strings.SplitSeq(members, "") {
		name := strings.ToLower(strings.Trim(letter, "_"))
		l.Members = append(l.Members, layout.Member{Zone: name, Tied: name == letter})
	}
	return l
}

func TestCheck(t *testing.T) {
	ordered := func(l *layout.Layout) { l.Ordered = true }
	for name, c := range map[string]struct {
		members string
		edit    func(*layout.Layout)
		size    int
		want    string
	}{
		"a bad order, in full":  {"aaabbbccc", nil, 9, "3/3/3 pending=0 safe=0 []"},
		"a bad order, shrunk":   {"aaabbbccc", nil, 6, "3/3/0 pending=4 safe=8 [{2 a c} {5 b c}]"},
		"a good order, shrunk":  {"abcabcabc", nil, 6, "2/2/2 pending=0 safe=0 []"},
		"a good order, ordered": {"abcabcabc", ordered, 7, "3/2/2 pending=0 safe=0 []"},
		"a bad order, ordered":  {"aaabbbccc", ordered, 6, "3/3/0 pending=5 safe=1 [{1 a b} {2 a c} {4 b a} {5 b c}]"},
		"growing mends it":      {"aaabbb", nil, 6, "3/3/0 pending=4 safe=8 [{2 a c} {5 b c}]"},
		"no volumes":            {"AAABBBCCC", nil, 6, "3/3/0 pending=0 safe=0 []"},
		"no members":            {"aaabbbccc", nil, 0, "0/0/0 pending=0 safe=0 []"},
		"no hard spread":        {"aaabbbccc", func(l *layout.Layout) { l.MaxSkew = 0 }, 6, "3/3/0 pending=0 safe=0 []"},
		"a wider skew":          {"aaabbbccc", func(l *layout.Layout) { l.MaxSkew = 2 }, 6, "3/3/0 pending=2 safe=7 [{2 a c}]"},
		"a later first ordinal": {"aaabbbccc", func(l *layout.Layout) { l.First = 10 }, 6, "3/3/0 pending=4 safe=8 [{12 a c} {15 b c}]"},
		"all in a closed zone":  {"cccc", func(l *layout.Layout) { l.Zones, l.Closed = l.Zones[:2], l.Zones[2:] }, 8, "0/0/4 pending=1 safe=10 [{3 c a}]"},
		"too few zones":         {"abcabc", func(l *layout.Layout) { l.MinDomains = 4 }, 6, "2/2/2 pending=3 safe=3 []"},
	} {
		t.Run(name, func(t *testing.T) {
			l := parse(c.members)
			if c.edit != nil {
				c.edit(&l)
			}
			s := l.Check(c.size)
			assert.Equal(t, c.want, fmt.Sprintf("%s pending=%d safe=%d %v", s.Counts, s.Pending, s.SafeSize, s.Moves))
		})
	}
}

func TestNewMembersLevelTheZones(t *testing.T) {
	for members, want := range map[string]string{
		"_________":    "abcabcabc",
		"CCC___":       "abcabc",
		"_a__b_":       "bacabc",
		"aaabbb______": "aaabbbcccabc",
		"aaaa________": "aaaabcbcbcbc",
		"_aabbbccc":    "aaabbbccc", // a lost volume is replaced where the total needs it
	} {
		l, got := parse(members), ""
		for i, m := range l.Members {
			if !m.Tied {
				m.Zone = l.ZoneFor(i)
			}
			got += m.Zone
		}
		assert.Equal(t, want, got, members)
	}
	l := parse("")
	l.First = 5
	assert.Equal(t, []string{"", "a", "b", ""}, []string{l.ZoneFor(4), l.ZoneFor(5), l.ZoneFor(6), l.ZoneFor(1 << 30)})
}

func set(b *snaptest.Builder, options ...func(*corev1.Pod)) *appsv1.StatefulSet {
	b.StatefulSet("db", nil, options...)
	return snaptest.Edit(b, b.Cluster.StatefulSet("default", "db"), func(set *appsv1.StatefulSet) {
		set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}}
	})
}

func TestMembersComeFromVolumesAndElseFromPods(t *testing.T) {
	b := snaptest.New()
	for _, name := range []string{"a", "b", "c"} {
		b.Node(name+"1", name)
	}
	db := set(b, snaptest.Spread(zone))
	db.Spec.Replicas, db.Spec.Ordinals = new(int32(4)), &appsv1.StatefulSetOrdinals{Start: 3}
	b.Claim("data-db-0", zone, "c") // below the first ordinal
	b.Claim("data-db-3", zone, "a")
	b.Claim("data-db-4", corev1.LabelHostname, "b1")
	b.Pod("db-5", "c1")
	b.Pod("db-6", "a1")
	snaptest.Edit(b, b.Claim("data-db-6", zone, "a"), func(claim *corev1.PersistentVolumeClaim) {
		claim.DeletionTimestamp = new(metav1.NewTime(snaptest.Epoch))
	})
	b.Claim("data-db-7", zone, "a", "b")
	b.Claim("data-db-9", "topology.ebs.csi.aws.com/zone", "d") // retained, in a zone with no node

	want := parse("abCA__d")
	want.First, want.Ordered = 3, true
	assert.Equal(t, want, layout.Of(b.Cluster, db))
}

func TestZonesAreThoseThatThePodMayUse(t *testing.T) {
	b := snaptest.New()
	data := snaptest.NodeLabels("pool=data")
	b.Node("a1", "a", data, snaptest.Unreachable)
	b.Node("b1", "b", data, snaptest.Cordoned, snaptest.Tainted("tidegate.dev/fence", corev1.TaintEffectNoSchedule))
	b.Node("c1", "c", data, snaptest.Tainted("gpu", corev1.TaintEffectNoSchedule))
	b.Node("d1", "d")
	read := func(options ...func(*corev1.Pod)) string {
		l := layout.Of(b.Cluster, set(b, append(options, snaptest.NodeSelector("pool=data"))...))
		return fmt.Sprint(l.Zones, l.Closed, l.MaxSkew)
	}
	assert.Equal(t, "[a b] [] 0", read())
	assert.Equal(t, "[a b c] [] 1", read(snaptest.Spread(zone), snaptest.Tolerates("gpu")))
	assert.Equal(t, "[a b] [c] 1", read(snaptest.Spread(zone)))
	assert.Equal(t, "[a b] [d] 1", read(snaptest.Spread(zone, func(c *corev1.TopologySpreadConstraint) {
		c.NodeTaintsPolicy, c.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyHonor), new(corev1.NodeInclusionPolicyIgnore)
	})))
	assert.Equal(t, "[a b] [] 0", read(snaptest.Spread(zone), snaptest.Labels("app=other")), "a spread that does not count the set")
}

func TestOrdinal(t *testing.T) {
	ordinal, ok := layout.Ordinal("db-2", "db-2-10")
	assert.True(t, ok)
	assert.Equal(t, 10, ordinal)
	for _, name := range []string{"db", "db-", "db--1", "db-v2-0", "web-0", "7", "db-99999999999"} {
		_, ok := layout.Ordinal("db", name)
		assert.False(t, ok, name)
	}
}
