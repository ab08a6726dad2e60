package demo

import (
	"strings"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/workload"
)

const renameSpec = `kind: ScaleStatefulSets
namespace: default
sets:
  - {name: master, replicas: 1, quorum: true}
  - {name: data, replicas: 0}
  - {name: data-v2, replicas: 3}
budget: {maxSurge: 0, maxUnavailable: 0}
dataService: logs`

func rename(s *session) {
	const id = "scale-default-data-data-v2-master"
	s.say("A search cluster holds %d documents on the node set data, which is to become data-v2.\n%s", index.Documents, standInNotice)
	s.deploy(workload.StatefulSet("master", 1), workload.StatefulSet("data", 3, workload.Parallel()), workload.StatefulSet("data-v2", 0))
	engine := s.startSearch("master")
	s.file("rename.yaml", renameSpec)
	s.plan(exitPaused, "-f", "rename.yaml")

	s.say("With no extra pod and none unavailable, it could never finish. Started anyway, it pauses before any change.")
	s.start("-f", "rename.yaml")
	pause := s.paused(id, status.SurgeLimit)
	s.expect(strings.HasSuffix(pause.Message, "finishes is 1"), "the smallest surge to be 1, but the pause says %q", pause.Message)
	pods := s.readyPods()
	s.expect(pods["data"].total() == 3 && pods["data-v2"].total() == 0, "no change yet, but the ready pods are %v", pods)
	s.handOver("kubectl get statefulsets", "tidegate resume "+id+" --max-surge 1", "tidegate status "+id+" --watch")

	s.say("A signal allows that one pod. Then a new member joins, an old one is emptied and goes, and so on.")
	s.run("tidegate", "resume", id, "--max-surge", "1")
	s.completes(id)
	pods = s.showPods()
	s.expect(pods["data"].total() == 0 && pods["data-v2"].total() == 3, "only the new members, but the ready pods are %v", pods)
	s.everyDocument(engine)
	s.verdict()
}
