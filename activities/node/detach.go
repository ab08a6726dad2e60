package node

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Detach waits until the volumes of the pods that left are off the node. Terminating it with one
// attached would keep that pod's successor waiting for minutes.
func (r *Steps) Detach(ctx context.Context, req call.NodeRequest) (call.NodeResult, error) {
	return r.runUnlessRevoked(ctx, req, onTarget(func(t *task, _ context.Context, s subject) (wait.Verdict, error) { return t.detach(s) }))
}

// withDetachCheck sets t.detached if the step is done and no volume is attached. After an error in that check, Detach still runs.
func withDetachCheck(try tryFunc) tryFunc {
	return func(t *task, ctx context.Context) (wait.Verdict, error) {
		v, err := try(t, ctx)
		t.detached = v.IsDone() && err == nil && t.hasNoVolumeToDetach()
		return v, err
	}
}

func (t *task) hasNoVolumeToDetach() bool {
	s, err := t.subject(t.h.Machine)
	if err != nil || s.node == nil {
		return false
	}
	v, err := t.detach(s)
	return v.IsDone() && err == nil
}

func (t *task) detach(s subject) (wait.Verdict, error) {
	if s.off() {
		return wait.Done, nil
	}
	volumes, err := ask(t, func(f *nodes.Facts) []string { return attached(f.Cluster, s.node) })
	if err != nil || len(volumes) == 0 {
		return wait.Done, err
	}
	b := status.Blocker{
		Reason: status.VolumeStuck, Node: s.node.Name, Wait: true,
		Message:  fmt.Sprintf("the node still has %s attached, though no pod there uses it", text.List(volumes, 3)),
		Remedies: []status.Remedy{status.Fix("check the CSI driver and the node's VolumeAttachments"), status.Skip(s.node.Name)},
	}
	for _, name := range volumes[:min(len(volumes), 5)] {
		b.Objects = append(b.Objects, "persistentvolume/"+name)
	}
	return wait.Blocked(b), nil
}

// attached returns the volumes on a node that no pod which stays there accounts for.
func attached(c *snapshot.Cluster, node *corev1.Node) []string {
	var kept []*corev1.PersistentVolume
	for _, pod := range c.PodsOn(node.Name) {
		if eviction.MustMove(pod) && pod.DeletionTimestamp != nil || snapshot.Finished(pod) {
			continue
		}
		for _, v := range c.Volumes(pod) {
			if v.Volume != nil {
				kept = append(kept, v.Volume)
			}
		}
	}
	var volumes []string
	for _, a := range c.AttachmentsOn(node.Name) {
		name := a.Name
		if source := a.Spec.Source.PersistentVolumeName; source != nil {
			name = *source
		}
		if !slices.ContainsFunc(kept, func(pv *corev1.PersistentVolume) bool { return pv.Name == name }) {
			volumes = append(volumes, name)
		}
	}
	// Drivers outside CSI have no VolumeAttachments, and show only in the node's status.
	if len(volumes) == 0 && len(node.Status.VolumesAttached) > len(kept) {
		for _, v := range node.Status.VolumesAttached {
			volumes = append(volumes, string(v.Name[strings.LastIndexAny(string(v.Name), "/^")+1:]))
		}
	}
	return volumes
}
