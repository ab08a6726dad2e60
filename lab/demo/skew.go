package demo

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storage "k8s.io/component-helpers/storage/volume"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/workload"
)

const skewSpec = `kind: ScaleStatefulSets
namespace: default
sets: [{name: data, replicas: 6}]
rebalance: true
dataService: logs`

func skew(s *session) {
	const id = "scale-default-data"
	s.say("The StatefulSet data has a hard zone spread, and its 9 volumes happen to lie in the zones aaabbbccc.\n" + standInNotice)
	set := workload.StatefulSet("data", 9, workload.SpreadZones(), workload.Parallel())
	s.claimZoneByZone(set)
	s.deploy(set)
	engine := s.startSearch("")
	s.showPods()
	s.plan(exitPaused, "scale", "data", "--to", "6")

	s.say("A plain scale-down would look fine until the pods restart. With rebalance, the pause offers to mend the skew.")
	s.file("shrink.yaml", skewSpec)
	s.start("-f", "shrink.yaml")
	pause := s.paused(id, status.ZoneSkew)
	s.expect(strings.Contains(pause.Message, "3/3/0"), "the pause to foresee 3/3/0, but it says %q", pause.Message)
	s.settles("data", spread{3, 3, 3})
	s.handOver("kubectl get pods -o wide", "tidegate approve "+id+" "+pause.ID, "tidegate status "+id+" --watch", "kubectl get pv")

	s.say("Nothing has changed so far. A move gives up a volume, so it takes a person's approval.")
	s.run("tidegate", "approve", id, pause.ID)
	s.completes(id)
	s.settles("data", spread{2, 2, 2})
	s.everyDocument(engine)

	s.say("The proof is a full restart, after which no pod is left Pending.")
	s.Lab.Referee.AllowDeletion("default/data-*")
	s.run("kubectl", "delete", "pods", "--all", "--wait=false", "--output", "name")
	s.settles("data", spread{2, 2, 2})
	s.showPods()
	s.verdict()
}

// claimZoneByZone makes a set's claims beforehand, so that its lowest ordinals fill the first zone, and so on.
func (s *session) claimZoneByZone(set *appsv1.StatefulSet) {
	nodeIn, size := map[string]string{}, int(*set.Spec.Replicas)
	for node, zone := range s.nodeZones() {
		nodeIn[zone] = node
	}
	for ordinal := range size {
		claim := set.Spec.VolumeClaimTemplates[0]
		claim.Name = fmt.Sprintf("%s-%s-%d", claim.Name, set.Name, ordinal)
		claim.Annotations = map[string]string{storage.AnnSelectedNode: nodeIn[zones[ordinal*len(zones)/size]]}
		s.do(func(ctx context.Context) error {
			if _, err := s.Lab.Kube.CoreV1().PersistentVolumeClaims(set.Namespace).Create(ctx, &claim, metav1.CreateOptions{}); err != nil {
				return fmt.Errorf("create the claim %s: %w", claim.Name, err)
			}
			return nil
		})
	}
}

// settles waits until an app has these ready pods.
func (s *session) settles(app string, want spread) {
	s.eventually(func(context.Context) error {
		if got := s.readyPods()[app]; got != want {
			return fmt.Errorf("expected the ready pods of %s to be at %s, but they are at %s", app, want, got)
		}
		return nil
	})
}
