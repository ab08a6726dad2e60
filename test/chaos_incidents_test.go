//go:build long

package test_test

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
)

// mishap is something that befalls a busy cluster from outside.
type mishap string

const (
	workerDies      mishap = "a worker dies"
	awsThrottles    mishap = "AWS throttles"
	poolGrows       mishap = "an autoscaler adds a node"
	poolShrinks     mishap = "an autoscaler writes a size that is one too low"
	personCordons   mishap = "a person cordons a node"
	personUncordons mishap = "a person uncordons a node"
	personPauses    mishap = "a person pauses a rollout"
	personSkips     mishap = "a person skips a node"
	personAborts    mishap = "a person aborts a rollout"
	zoneShifts      mishap = "AWS shifts away from a zone"
	zoneFails       mishap = "a zone fails"
	imageIsBad      mishap = "the new image is bad"
)

// incident is a mishap at a time into the scene.
type incident struct {
	mishap mishap
	at     time.Duration
	// lasts applies to the mishaps that end.
	lasts time.Duration
	// choice picks the node or the rollout from those that there are at that time.
	choice int
}

func (i incident) String() string { return fmt.Sprintf("after %s %s", i.at, i.mishap) }

// drawIncidents chooses two small incidents and, for about half of the seeds, a large one.
func drawIncidents(random *rand.Rand) []incident {
	mishaps := []mishap{
		pick(random, workerDies, awsThrottles, poolGrows, poolShrinks),
		pick(random, personCordons, personUncordons, personPauses, personSkips, personAborts),
	}
	if pick(random, true, false) {
		mishaps = append(mishaps, pick(random, zoneShifts, zoneFails, imageIsBad))
	}
	var incidents []incident
	for _, m := range mishaps {
		i := incident{mishap: m, at: secondsBetween(random, 10, 45), lasts: secondsBetween(random, 5, 20), choice: random.IntN(1000)}
		if m == zoneFails {
			i.lasts += busyNodeGrace // so that its nodes turn NotReady
		}
		incidents = append(incidents, i)
	}
	return incidents
}

func secondsBetween(random *rand.Rand, least, most int) time.Duration {
	return time.Duration(least+random.IntN(most-least+1)) * time.Second
}

// strike begins an incident, and returns what ends it. One that finds no node or rollout to strike has no effect.
func (b *busyRun) strike(i incident) (end func()) {
	c := b.c
	b.log(i.mishap)
	switch i.mishap {
	case workerDies:
		c.Workers[0].Kill()
		return func() { c.StartWorker() }
	case awsThrottles:
		require.NoError(c.t, c.Cloud.Inject(cloud.Throttled, cloud.AnyAction, cloud.Always))
		return func() { require.NoError(c.t, c.Cloud.Inject(cloud.Throttled, cloud.AnyAction, 0)) }
	case poolGrows:
		c.UpdateGroup(lab.DefaultGroup, func(g *cloud.Group) { g.Size++ })
	case poolShrinks:
		// With no replacement in flight, a lower size would be a real scale-in.
		require.NoError(c.t, c.Cloud.Update(lab.DefaultGroup, func(g *cloud.Group) {
			if g.Size > b.mostNodes() && g.ProtectNew {
				g.Size--
			}
		}))
	case personCordons:
		if node, found := choose(i, c.nodesThatAre(schedulable)); found {
			c.setCordon(node, true)
			return func() { c.setCordon(node, false) }
		}
	case personUncordons:
		if node, found := choose(i, c.nodesThatAre(cordoned)); found {
			c.setCordon(node, false)
		}
	case personPauses:
		if r, found := choose(i, b.open); found {
			r.post(status.SignalPause, "")
			return func() { r.post(status.SignalResume, "") }
		}
	case personSkips:
		b.skipANode(i)
	case personAborts:
		if r, found := choose(i, b.open); found {
			b.abort(r)
		}
	case zoneShifts:
		c.Cloud.SetShifts(cloud.Shift{Zone: lab.ZoneC})
		return func() { c.Cloud.SetShifts() }
	case zoneFails:
		c.Cloud.SetOutage(lab.ZoneC, true)
		return func() { c.Cloud.SetOutage(lab.ZoneC, false) }
	case imageIsBad:
		// The scene has set it up before the first rollout.
	}
	return func() {}
}

func choose[T any](i incident, from []T) (chosen T, found bool) {
	if len(from) == 0 {
		return chosen, false
	}
	return from[i.choice%len(from)], true
}

func schedulable(node *corev1.Node) bool { return !cordoned(node) }

func (c *cluster) nodesThatAre(state func(*corev1.Node) bool) (names []string) {
	for _, node := range c.Nodes() {
		if state(&node) {
			names = append(names, node.Name)
		}
	}
	return names
}

// setCordon does what kubectl cordon and uncordon do. The node may have gone.
func (c *cluster) setCordon(node string, on bool) {
	c.t.Helper()
	patch := fmt.Appendf(nil, `{"spec": {"unschedulable": %t}}`, on)
	_, err := c.Kube.CoreV1().Nodes().Patch(c.Context(), node, types.MergePatchType, patch, metav1.PatchOptions{})
	if !apierrors.IsNotFound(err) {
		require.NoError(c.t, err)
	}
}

func (b *busyRun) skipANode(i incident) {
	r, found := choose(i, b.open)
	if !found {
		return
	}
	if node, found := choose(i, r.inFlight()); found {
		b.mayEnd[r.id] = append(b.mayEnd[r.id], status.Partial)
		// The only nodes outside its zone that an evacuation works on are those that its restore removes.
		if r.id == busyEvacuation && node.Zone != lab.ZoneC {
			b.skippedAddedNode = node.Name
		}
		r.post(status.SignalSkip, fmt.Sprintf(`{"node": %q}`, node.Name))
	}
}
