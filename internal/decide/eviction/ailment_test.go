package eviction

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func TestAPodThatWaitsForItsVolumeIsToldWhy(t *testing.T) {
	const elsewhere = "waits for its volume data-db, which is still attached to old (Multi-Attach error)"
	for want, edit := range map[string]func(*storagev1.VolumeAttachment){
		elsewhere: func(*storagev1.VolumeAttachment) {},
		elsewhere + " and cannot be detached (busy)": func(a *storagev1.VolumeAttachment) {
			a.Status.DetachError = &storagev1.VolumeError{Message: "busy"}
		},
		"waits for its volume data-db, which cannot be attached (too many disks)": func(a *storagev1.VolumeAttachment) {
			a.Spec.NodeName, a.Status = "new", storagev1.VolumeAttachmentStatus{AttachError: &storagev1.VolumeError{Message: "too many disks"}}
		},
		"is not ready": func(a *storagev1.VolumeAttachment) { a.Spec.NodeName = "new" },
	} {
		b := st.New()
		b.Node("old", "a")
		b.Node("new", "a")
		pod := st.Edit(b, b.Pod("db", "old", b.Volumes(corev1.LabelTopologyZone)), st.Unready, func(pod *corev1.Pod) {
			pod.Spec.NodeName, pod.Status.Phase = "new", corev1.PodPending
		})
		st.Edit(b, b.Cluster.AttachmentsOn("old")[0], edit)

		assert.Equal(t, want, RootAilment(b.Cluster, pod))
	}
}

func TestAPDBThatStillCountsAMembersEvictionIsNamedAsTheCause(t *testing.T) {
	b := st.New()
	members := b.StatefulSet("db", []string{"n0", "n1"})
	pdb := b.PDB("db", "app=db", st.MaxUnavailable("1"))
	message := func(evicted time.Time) string {
		pdb.Status.DisruptedPods = map[string]metav1.Time{"db-1": {Time: evicted}}
		return Rules{Cluster: b.Cluster}.lacksRoom(members[0], pdb, members).Message
	}
	created := members[1].CreationTimestamp.Time

	assert.Contains(t, message(created), "takes the new default/db-1 for the evicted pod")
	assert.NotContains(t, message(created.Add(time.Second)), "takes the new")
}
