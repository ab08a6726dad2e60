package placement

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// VolumeZones reports whether only some nodes can mount a volume, and returns their zones, sorted. A volume may be tied
// and have no zone, as when it is on the disk of a node that has gone.
func VolumeZones(cluster *snapshot.Cluster, volume *corev1.PersistentVolume) (zones []string, tied bool) {
	var bound sets.Set[string]
	for _, tie := range boundTies(volume) {
		bound = narrow(bound, tie.zones(cluster))
	}
	return sets.List(bound), bound != nil
}

// zones returns the tie's zones, never nil. If no node is in a zone that the tie names, it returns the zones of the
// nodes that can reach the volume, since a storage driver may have its own names for zones.
func (t *volumeTie) zones(cluster *snapshot.Cluster) sets.Set[string] {
	named := narrow(zonesOfSelector(cluster, t.selector), zonesOfLabel(cluster, t.label[0], t.values))
	for zone := range named {
		for range cluster.NodesLabelled(corev1.LabelTopologyZone, zone) {
			return named
		}
	}
	reached := sets.New(cluster.ZonesWith(t.reaches)...)
	if len(reached) == 0 {
		return reached.Union(named) // A zone that has no node at present still holds its volumes.
	}
	return reached
}
