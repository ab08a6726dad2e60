package placement_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/decide/placement"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func TestAVolumesZonesAreThoseOfTheNodesThatCouldMountIt(t *testing.T) {
	b := st.New()
	b.Node("a1", "a", st.NodeLabels("rack=1,disks.test/zone=left"))
	b.Node("b1", "b", st.NodeLabels("rack=1,disks.test/zone=right"))
	for tie, want := range map[[2]string]string{
		{zone, "b"}: "b", {zone, "d a"}: "a d", {"topology.ebs.csi.aws.com/zone", "d"}: "d",
		{host, "b1"}: "b", {host, "gone"}: "", {"rack", "1"}: "a b", {"disks.test/zone", "right"}: "b",
	} {
		claim := b.Claim("data", tie[0], strings.Fields(tie[1])...)
		zones, tied := placement.VolumeZones(b.Cluster, b.Cluster.Volume(claim.Spec.VolumeName))
		assert.Equal(t, want, strings.Join(zones, " "), tie)
		assert.True(t, tied, tie)
	}

	volume := &corev1.PersistentVolume{}
	_, tied := placement.VolumeZones(b.Cluster, volume)
	assert.False(t, tied)
	volume.Labels = map[string]string{corev1.LabelFailureDomainBetaZone: "b__a"}
	zones, _ := placement.VolumeZones(b.Cluster, volume)
	assert.Equal(t, []string{"a", "b"}, zones)
}
