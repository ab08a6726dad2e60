package demo

import (
	"context"
	"fmt"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/referee"
	"github.com/tidegate/tidegate/lab/workload"
)

const stagedSpec = `kind: ReplaceNodes
pools: [asg/web]
budget: {maxDisrupted: 1, maxSurge: 2}
canary:
  - {nodes: 1, soak: 10m}
  - {nodes: 50%, soak: 30m, approval: true}
`

func badImage(s *session) {
	const id = "new-image"
	s.say("The pool asg/web has 6 nodes, which run the Deployments api and dns with their PDBs. A new image has just been\n" +
		"published. Its nodes join and pods get ready on them, but every pod crashes after six seconds.")
	workloads := []metav1.Object{
		workload.Deployment("api", 6, workload.SpreadNodes()), workload.MaxUnavailable("api", "2"),
		workload.Deployment("dns", 2, workload.SpreadNodes()), workload.MaxUnavailable("dns", "1"),
	}
	s.deploy(workloads...)
	old := s.nodeZones()
	s.do(func(ctx context.Context) error { return s.Lab.DriftTo(ctx, lab.ImageCrashingAfter(6*time.Second)) })
	s.Lab.Referee.Limit(referee.Limits{MaxDisrupted: 1, MaxSurge: 2})
	s.file("roll.yaml", stagedSpec)
	s.plan(exitPaused, "-f", "roll.yaml")

	s.say("The first stage replaces one node, and keeps the old one while the new one soaks.")
	s.start("-f", "roll.yaml", "--id", id)
	s.paused(id, status.NewNodesUnhealthy)
	report := s.report()
	s.expect(report.Launches == 1 && report.Terminations == 0, "1 launch and no termination, but there were %d and %d", report.Launches, report.Terminations)
	s.handOver("kubectl get nodes", "kubectl get pods -o wide", "tidegate abort "+id, "tidegate status "+id+" --watch")

	s.say("No other node has been touched. One command puts the pods back on the old node and removes the new one.")
	s.run("tidegate", "abort", id)
	s.await(id, status.Aborted)
	s.running(workloads...)
	s.eventually(func(context.Context) error {
		if now := s.nodeZones(); !maps.Equal(now, old) {
			return fmt.Errorf("expected the nodes %v, but there are %v", old, now)
		}
		return nil
	})
	s.showPods()

	s.say("The image is remembered. Any later rollout to it, a scheduled one too, waits for a person before it launches anything.")
	s.plan(exitPaused, "replace", "--pool", "asg/web")
	s.verdict()
}
