package lab

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tidegate/tidegate/lab/karpenter"
	"github.com/tidegate/tidegate/lab/kubelet"
)

// startKarpenter returns once the lab's NodePools, if it has any, have their first nodes.
func (l *Lab) startKarpenter(ctx context.Context) (err error) {
	if len(l.config.NodePools) == 0 {
		return nil
	}
	l.Karpenter, err = karpenter.Start(ctx, karpenter.Config{
		Dir: l.state, Tools: l.config.Tools, Plane: l.Plane, Cloud: l.Cloud,
		Zones: Zones(), NodeCPU: l.config.NodeCPU, Boot: l.config.Boot,
	})
	if err != nil {
		return err
	}
	l.onClose(l.Karpenter.Close)
	return l.Karpenter.AddPools(ctx, l.config.NodePools)
}

// fromKarpenter reports whether Karpenter's cloud made a Node. It does so without any kubelet.
func fromKarpenter(node *corev1.Node) bool { return strings.HasPrefix(node.Spec.ProviderID, "kwok://") }

// claimedImage returns the image that one of Karpenter's Nodes acts out, which is settled when the Node is first seen.
func (m *machines) claimedImage(node *corev1.Node) string {
	if _, seen := m.claimedImages[node.UID]; !seen {
		m.claimedImages[node.UID] = ""
		if image := m.spoiled.Load(); image != nil {
			m.claimedImages[node.UID] = *image
		}
	}
	// Karpenter copies the template's labels to the Node only when it registers that.
	return cmp.Or(m.claimedImages[node.UID], node.Labels["image"])
}

// syncClaimed gives each of Karpenter's Nodes a kubelet.
func (m *machines) syncClaimed() {
	nodes, _ := m.nodes.List(labels.Everything()) // a cache cannot fail
	for _, node := range nodes {
		if !fromKarpenter(node) {
			continue
		}
		zone := node.Labels[corev1.LabelTopologyZone]
		machine := kubelet.Machine{Node: node.Name, Registered: true, Shifted: m.cloud.Shifted(zone), CrashAfter: crashAfter(m.claimedImage(node))}
		if _, cutOff := m.cutOff.Load(node.Name); !cutOff && !m.cloud.Outage(zone) {
			machine.State = kubelet.Running
		}
		m.fleet.Set(machine)
	}
}
