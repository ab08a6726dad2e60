package placement_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/decide/placement"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func TestAVolumeTiesItsPod(t *testing.T) {
	for label, want := range map[string]string{zone: "outside the zone of", host: "out of reach of"} {
		b := threeZones(st.Cordoned)
		pod := b.Pod("db", "c1", b.Volumes(label))
		assert.Equal(t, nowhere(placement.CauseVolume, "spec.volumes", "2 are "+want+" its volume, 1 is cordoned"), placement.New(b.Cluster).Fits(pod))
		assert.Equal(t, []string{"c"}, placement.BoundZones(b.Cluster, pod))
		assert.Equal(t, label == host, len(placement.LocalVolumes(b.Cluster, pod)) == 1, "local, by %s", label)
	}
}

func TestLegacyZoneLabelsTieAPod(t *testing.T) {
	b := threeZones()
	st.Edit(b, b.Cluster.Volume(b.Claim("data", zone).Spec.VolumeName), func(v *corev1.PersistentVolume) {
		v.Spec.NodeAffinity, v.Labels = nil, map[string]string{corev1.LabelFailureDomainBetaZone: "c__b"}
	})
	pod := b.Pod("db", "", st.Mounts("data"))
	assert.Equal(t, fits("b1"), placement.New(b.Cluster).Fits(pod))
	assert.Equal(t, []string{"b", "c"}, placement.BoundZones(b.Cluster, pod))
}

func TestAnUnboundClaimFollowsItsClass(t *testing.T) {
	b := threeZones()
	immediate, static := waitingClass("immediate"), waitingClass("static")
	immediate.VolumeBindingMode, static.Provisioner = nil, "kubernetes.io/no-provisioner"
	b.Cluster.Put(immediate)
	b.Cluster.Put(static)
	b.Cluster.Put(waitingClass("anywhere"))
	b.Cluster.Put(waitingClass("only-c", "c"))
	for class, want := range map[string]placement.Verdict{
		"anywhere":  fits("a1"),
		"only-c":    fits("c1"),
		"immediate": unknown("a1", "spec.volumes", "its claim default/data has no volume yet, and will get one without regard to the pod"),
		"static":    unknown("a1", "spec.volumes", "its claim default/data may be bound to a volume that was made beforehand"),
	} {
		b.Cluster.Put(&corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: &class},
		})
		assert.Equal(t, want, placement.New(b.Cluster).Fits(b.Pod("db", "", st.Mounts("data"))), class)
	}
}

func TestASuccessorGetsANewEphemeralVolume(t *testing.T) {
	b := threeZones(st.Cordoned)
	class := waitingClass("standard")
	class.Annotations = st.Pairs("storageclass.kubernetes.io/is-default-class=true")
	b.Cluster.Put(class)
	b.Claim("job-scratch", host, "c1")
	pod := b.Pod("job", "c1", func(p *corev1.Pod) {
		source := &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{}}
		p.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: source}}}
	})
	assert.NotNil(t, b.Cluster.Volumes(pod)[0].Volume)
	assert.Equal(t, fits("a1"), placement.New(b.Cluster).Fits(pod))
	assert.Nil(t, placement.BoundZones(b.Cluster, pod))
	assert.Empty(t, placement.LocalVolumes(b.Cluster, pod))
}

func TestBoundZonesIntersectsEveryTie(t *testing.T) {
	b := threeZones(st.NodeLabels("topology.k8s.aws/zone-id=use1-az6"))
	b.Claim("ebs", "topology.ebs.csi.aws.com/zone", "b")
	b.Claim("regional", zone, "b", "c")
	for name, c := range map[string]struct {
		pod  options
		want []string
	}{
		"free":          {},
		"a pool":        {pod: options{st.NodeSelector("pool=web")}},
		"an exclusion":  {pod: options{st.NodeAffinity(zone, corev1.NodeSelectorOpNotIn, "a")}},
		"selector":      {options{st.NodeSelector(zone + "=a")}, []string{"a"}},
		"zone ID":       {options{st.NodeSelector("topology.k8s.aws/zone-id=use1-az6")}, []string{"c"}},
		"driver's key":  {options{st.Mounts("ebs")}, []string{"b"}},
		"both":          {options{st.Mounts("regional"), st.NodeAffinity(zone, corev1.NodeSelectorOpIn, "a", "c")}, []string{"c"}},
		"contradiction": {options{st.Mounts("ebs"), st.NodeSelector(zone + "=a")}, []string{}},
	} {
		assert.Equal(t, c.want, placement.BoundZones(b.Cluster, b.Pod("p", "", c.pod...)), name)
	}
}

func TestOnlyAVolumeOfOneNodeIsLocal(t *testing.T) {
	b := threeZones()
	b.Claim("replicated", host, "a1", "b1")
	b.Claim("zonal", zone, "a")
	lvm := b.Claim("lvm", "example.com/storage-host", "a1")
	pod := b.Pod("db", "a1", st.Mounts("replicated"), st.Mounts("zonal"), st.Mounts("lvm"))
	assert.Equal(t, []*corev1.PersistentVolumeClaim{lvm}, placement.LocalVolumes(b.Cluster, pod))
}
