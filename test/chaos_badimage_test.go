//go:build long

package test_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
)

// This file is what the person on call in a busy cluster does about a bad image, as docs/bad-image.md tells them to.

// badImageRuns is how long a pod runs on the bad image before it crashes.
const badImageRuns = 6 * time.Second

// maxRepairs allows for a repair that a person aborts, and for bad nodes that join after one has begun.
const maxRepairs = 5

func isRepair(r *rollout) bool { return strings.HasPrefix(r.id, "repair-") }

// revertImage points the group at the first version of its template.
func (b *busyRun) revertImage() {
	b.c.UpdateGroup(lab.DefaultGroup, func(g *cloud.Group) { g.Version = "1" })
	b.reverted = true
}

// replaceBadNodes starts a rollout for the nodes that still run the bad image after the revert, unless one is at work.
func (b *busyRun) replaceBadNodes() {
	replaces := func(r *rollout) bool { return r.id == "web" || isRepair(r) }
	if !b.reverted || slices.ContainsFunc(b.open, replaces) || !slices.ContainsFunc(b.c.NodeNames(), b.runsBadImage) {
		return
	}
	b.repairs++
	require.LessOrEqual(b.c.t, b.repairs, maxRepairs, "rollouts that replace the bad nodes")
	spec := fmt.Sprintf("pools: [asg/web]\nbudget: {maxDisrupted: %d}\nstartFirst: Always", busyBudget)
	b.open = append(b.open, b.c.start(fmt.Sprint("repair-", b.repairs), "ReplaceNodes", spec))
}

func (b *busyRun) runsBadImage(node string) bool {
	instance, found := b.c.InstanceOf(node)
	return found && instance.Image == lab.ImageCrashingAfter(badImageRuns)
}

// allowEvictingUnreadyPods lets the PDB of a pause release pods that are not ready, if it is that of a StatefulSet. A Deployment's
// pods must get past theirs with no help.
func (b *busyRun) allowEvictingUnreadyPods(p status.Pause) {
	for _, set := range []string{"broker", "database"} {
		if slices.Contains(p.Objects, "poddisruptionbudget/default/"+set) {
			_, err := b.c.Kube.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).Patch(b.c.Context(), set, types.MergePatchType,
				[]byte(`{"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}`), metav1.PatchOptions{})
			require.NoError(b.c.t, err)
		}
	}
}
