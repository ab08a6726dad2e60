package demo

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/referee"
	"github.com/tidegate/tidegate/lab/workload"
)

func replace(s *session) {
	const id = "replace-web"
	s.say("The pool asg/web has 6 nodes in 3 zones. They run the Deployment api, the StatefulSet db on zonal volumes, their PDBs,\n" +
		"and a DaemonSet. The Deployments login and billing have one replica each, and billing's PDB needs that one.\n" +
		"A new image has just been published, so every node has drifted.")
	workloads := []metav1.Object{
		workload.Deployment("api", 6, workload.SpreadNodes()), workload.MaxUnavailable("api", "2"),
		workload.StatefulSet("db", 3, workload.SpreadZones(), workload.Parallel()), workload.MaxUnavailable("db", "1"),
		workload.DaemonSet("logs"),
	}
	s.deploy(workloads...)
	old := s.nodeZones()
	// On billing's node, login would have to wait for it.
	s.deployOn(old, 0, workload.Deployment("login", 1))
	s.deployOn(old, 1, workload.Deployment("billing", 1), workload.MinAvailable("billing", "1"))
	login, billing := s.watchUptime("login"), s.watchUptime("billing")
	s.do(func(ctx context.Context) error {
		_, err := s.Lab.Drift(ctx)
		return err
	})
	s.Lab.Referee.Limit(referee.Limits{MaxDisrupted: 2, MaxSurge: 0})
	spec := []string{"replace", "--pool", "asg/web", "--max-disrupted", "2", "--max-surge", "0"}
	s.plan(exitPaused, spec...)

	s.say("The plan has found two things that would stop the rollout. We start it anyway, to see them.")
	s.start(spec...)
	s.paused(id, status.SurgeLimit)
	s.handOver("tidegate budget", "tidegate resume "+id+" --max-surge 2", "tidegate wait "+id+" --for paused",
		"tidegate resume "+id+" --start-first Always", "tidegate status "+id+" --watch")

	s.say("A signal raises the surge limit. Five nodes are then replaced, two at a time.")
	s.Lab.Referee.Limit(referee.Limits{MaxDisrupted: 2, MaxSurge: 2})
	s.run("tidegate", "resume", id, "--max-surge", "2")
	s.await(id, status.Paused, status.PDBBlocked)

	s.say("One of them had login's only pod. tidegate started its successor first, and evicted it once that was ready.\n" +
		"A watch on the API server has recorded each change in which of its pods serve:")
	s.movedWithNoDowntime(login)

	s.say("The sixth node has billing's only pod, and its PDB allows no eviction.")
	stuck := s.paused(id, status.PDBBlocked)
	s.untouched(id, stuck.Node, len(old)-1)

	s.say("%s is not cordoned, and nothing was launched for it. The signal skip would leave it as it is.\n"+
		"We take the first remedy instead: with a successor beside the pod, the PDB allows its eviction.", stuck.Node)
	s.run("tidegate", "resume", id, "--start-first", "Always")
	s.completes(id)
	s.movedWithNoDowntime(billing)
	s.running(workloads...)
	s.replaced(old)
	s.verdict()
}

// untouched checks that the other nodes are done, while the stuck one has neither a cordon nor a replacement.
func (s *session) untouched(id, stuck string, others int) {
	done := s.await(id, status.Paused, status.PDBBlocked).Progress.Done
	s.expect(done == others, "%d nodes to be done, but %d are", others, done)
	launches := s.report().Launches
	s.expect(launches == others, "%d launches, but there were %d", others, launches)
	s.do(func(ctx context.Context) error {
		node, err := s.Lab.Kube.CoreV1().Nodes().Get(ctx, stuck, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("read node %s: %w", stuck, err)
		}
		s.expect(!node.Spec.Unschedulable, "%s not to be cordoned", stuck)
		return nil
	})
}

// replaced waits until each zone has as many nodes as it had, and none of the old ones.
func (s *session) replaced(old map[string]string) {
	s.eventually(func(context.Context) error {
		now := s.nodeZones()
		for name := range now {
			if old[name] != "" {
				return fmt.Errorf("expected %s to be gone", name)
			}
		}
		if before, after := slices.Sorted(maps.Values(old)), slices.Sorted(maps.Values(now)); !slices.Equal(before, after) {
			return fmt.Errorf("expected nodes in %v, but they are in %v", before, after)
		}
		return nil
	})
}
