package demo

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/workload"
)

func evacuate(s *session) {
	const id = "evacuate-" + lab.ZoneC
	s.say("%s is in trouble. api is stateless, web has a hard zone spread, and each member of db has a zonal volume.", lab.ZoneC)
	workloads := []metav1.Object{
		workload.Deployment("api", 6, workload.SpreadNodes(), workload.CPU("3")), workload.MaxUnavailable("api", "1"),
		workload.Deployment("web", 9, workload.SpreadZones()), workload.MaxUnavailable("web", "2"),
		workload.StatefulSet("db", 3, workload.SpreadZones(), workload.Parallel()), workload.MaxUnavailable("db", "1"),
	}
	s.deploy(workloads...)
	s.showPods()
	spec := []string{"evacuate", lab.ZoneC, "--max-disrupted", "2"}
	s.plan(exitPaused, spec...)

	s.say("Evicted now, web's pods would stay Pending. With --respread, the webhook lets them use the other two zones.")
	s.start(append(spec, "--respread")...)
	s.run("tidegate", "wait", id, "--for", "fenced")
	fenced := s.await(id, status.Fenced)
	s.link(id)
	s.running(workloads...)

	s.say("Capacity came first, and then the pods moved. The member of db stays with its volume, and no node was terminated.")
	pods := s.showPods()
	s.expect(pods["api"][2] == 0 && pods["web"][2] == 0, "api and web to have left, but they are at %s and %s", pods["api"], pods["web"])
	s.expect(pods["db"] == spread{1, 1, 1} && len(fenced.Staying) == 1, "one member of db to stay, but it is at %s and %v stay", pods["db"], fenced.Staying)
	counts := s.report()
	s.expect(counts.Launches > 0 && counts.Terminations == 0, "launches and no termination, but there were %d and %d", counts.Launches, counts.Terminations)
	s.handOver("kubectl get nodes -L topology.kubernetes.io/zone", "kubectl get pods -o wide", "tidegate restore "+id, "tidegate status "+id+" --watch")

	s.say("The zone is well again. A signal lifts the fence, and the added nodes are drained and removed.")
	s.run("tidegate", "restore", id)
	s.completes(id)
	s.running(workloads...)
	counts = s.report()
	s.expect(counts.Terminations == counts.Launches, "the %d added nodes to be removed, but %d were", counts.Launches, counts.Terminations)
	s.showPods()
	s.verdict()
}
