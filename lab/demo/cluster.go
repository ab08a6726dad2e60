package demo

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/cluster/webhook"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/proc"
	"github.com/tidegate/tidegate/lab/workload"
)

var zones = []string{lab.ZoneA, lab.ZoneB, lab.ZoneC}

func (s *session) startWorker(withWebhook bool) {
	var env []string
	if withWebhook {
		var ports proc.Ports
		var port proc.Port
		s.undo = append(s.undo, ports.Release)
		s.do(func(context.Context) error { return ports.Reserve(&port) })
		env = append(env, "TIDEGATE_WEBHOOK_ADDRESS="+port.Address())
		var manifest string
		s.do(func(context.Context) (err error) {
			manifest, err = s.Lab.WebhookManifest(port.Address())
			return err
		})
		s.apply(manifest)
	}
	s.do(func(ctx context.Context) error {
		worker, err := s.Lab.AddWorker(env...)
		if err != nil {
			return err
		}
		return worker.Start(ctx)
	})
	if withWebhook {
		s.eventually(func(ctx context.Context) error { return webhook.Probe(ctx, s.Lab.Kube, "") })
	}
}

// apply is part of setting the scene, and so is not shown.
func (s *session) apply(manifest string) {
	s.execute(strings.NewReader(manifest), io.Discard, 0, "kubectl", "apply", "--validate=false", "--filename=-")
}

func (s *session) deploy(objects ...metav1.Object) {
	s.do(func(ctx context.Context) error { return workload.Deploy(ctx, s.Lab.Kube, objects...) })
}

// deployOn starts workloads on one of these nodes, counted in the order of their names.
func (s *session) deployOn(nodes map[string]string, index int, objects ...metav1.Object) {
	s.do(func(ctx context.Context) error {
		return workload.DeployOn(ctx, s.Lab.Kube, slices.Sorted(maps.Keys(nodes))[index], objects...)
	})
}

// running waits until workloads have all their pods ready.
func (s *session) running(objects ...metav1.Object) {
	s.do(func(ctx context.Context) error { return workload.WaitReady(ctx, s.Lab.Kube, objects...) })
}

// nodeZones returns each node's zone.
func (s *session) nodeZones() map[string]string {
	zoneOf := map[string]string{}
	s.do(func(ctx context.Context) error {
		nodes, err := s.Lab.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return fmt.Errorf("list nodes: %w", err)
		}
		for _, node := range nodes.Items {
			zoneOf[node.Name] = node.Labels[corev1.LabelTopologyZone]
		}
		return nil
	})
	return zoneOf
}

// spread is a count for each of zones.
type spread [3]int

func (sp spread) String() string { return fmt.Sprintf("%d/%d/%d", sp[0], sp[1], sp[2]) }

func (sp spread) total() int { return sp[0] + sp[1] + sp[2] }

// readyPods counts each app's ready pods by zone.
func (s *session) readyPods() map[string]spread {
	zoneOf, apps := s.nodeZones(), map[string]spread{}
	s.do(func(ctx context.Context) error {
		pods, err := s.Lab.Kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
		if err != nil {
			return fmt.Errorf("list pods: %w", err)
		}
		for _, pod := range pods.Items {
			if zone := slices.Index(zones, zoneOf[pod.Spec.NodeName]); zone >= 0 && pod.DeletionTimestamp == nil && kubelet.PodReady(&pod) {
				app := pod.Labels[workload.AppLabel]
				counts := apps[app]
				counts[zone]++
				apps[app] = counts
			}
		}
		return nil
	})
	return apps
}

// showPods shows readyPods as a table, and returns them.
func (s *session) showPods() map[string]spread {
	apps := s.readyPods()
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "READY PODS\t"+strings.Join(zones, "\t"))
	for _, app := range slices.Sorted(maps.Keys(apps)) {
		fmt.Fprintf(table, "\n%s\t%d\t%d\t%d", app, apps[app][0], apps[app][1], apps[app][2])
	}
	_ = table.Flush() // a Builder takes every write
	s.print(plain, out.String())
	return apps
}
