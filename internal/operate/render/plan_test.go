package render

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

func decode(t *testing.T, document string) spec.Spec {
	t.Helper()
	s, err := spec.Decode([]byte(document), "")
	require.NoError(t, err)
	return s
}

const replaceWeb = "{kind: ReplaceNodes, pools: [asg/web]}"

func pdbBlocker(node string) status.Blocker {
	return status.Blocker{
		Reason: status.PDBBlocked, Node: node,
		Message:  "PDB db/pg needs 1 healthy pod and db/pg-1 is the only one, so it can never allow this eviction",
		Remedies: []status.Remedy{status.Fix("relax the PDB or add a replica"), status.Skip(node), status.Approve("start anyway")},
	}
}

func TestPlanShowsEverySection(t *testing.T) {
	p := &nodes.Plan{
		Spec: decode(t, replaceWeb), MaxDisrupted: 1, PeakSurge: 1, Launches: 2, PodsMoved: 5,
		Nodes: []nodes.Node{
			{Name: "node-a", Zone: "a", Pods: 4, Drift: "version 1, not 2", LaunchIn: []string{"a"}},
			{Name: "node-bb", Zone: "b", Pods: 1, LaunchIn: []string{"a"}},
			{Name: "node-c", Zone: "b", Pods: 1, Blocked: true},
		},
		Zones:    []nodes.Zone{{Name: "a", Before: 1, After: 2}, {Name: "b", Before: 2, After: 1}},
		Blockers: []status.Pause{pdbBlocker("node-c").Pause("", now)},
		Downtime: []nodes.Remark{{Object: "deployment/shop/cart", Message: "its only ready pod has to restart"}},
		Warnings: []nodes.Remark{{Object: "asg/web", Message: "it has a warm pool"}},
		Unknown:  []nodes.Remark{{Object: "pod/ml/train", Message: "it has another scheduler"}},
		Staying:  []status.Staying{{Pod: "db/pg-0", Reason: "its volume is in b"}},
	}
	assert.Equal(t, `Replace the drifted nodes of asg/web (ReplaceThenTerminate)
  3 nodes, at most 1 disrupted at once; 2 to launch, peak surge 1; 5 pods to move, not counting blocked nodes
  Nodes in service: a 1 -> 2 and b 2 -> 1

Order
  node-a   a  4 pods  version 1, not 2
  node-bb  b  1 pod   launches in a
  node-c   b  1 pod   blocked

Blockers (1): the rollout would pause at these. Commands are for after it has started.
  PDBBlocked on node-c
    PDB db/pg needs 1 healthy pod and db/pg-1 is the only one, so it can never allow this eviction
    - relax the PDB or add a replica; the rollout goes on by itself
    - leave this node:
        tidegate skip replace-web node-c
    - start anyway:
        tidegate approve replace-web PAUSE

Downtime (1)
  deployment/shop/cart: its only ready pod has to restart
Warnings (1)
  asg/web: it has a warm pool
Could not be evaluated (1)
  pod/ml/train: it has another scheduler
Pods that stay in the zone (1)
  db/pg-0: its volume is in b
`, Screen{}.Text(Plan("replace-web", p)))
}

func TestPlanWithoutWorkSaysSo(t *testing.T) {
	assert.Equal(t, `Replace the drifted nodes of asg/web (ReplaceThenTerminate)
  No node is selected, so there is nothing to do.

No blockers
`, Screen{}.Text(Plan("replace-web", &nodes.Plan{Spec: decode(t, replaceWeb)})))
}

func TestPlanOfAScaleDownWithoutWorkSaysThatItAddsNoNodes(t *testing.T) {
	p := &nodes.Plan{Spec: decode(t, "{kind: ScaleDownNodes, pools: [asg/web], to: 9}")}
	assert.Contains(t, Screen{}.Text(Plan("scale-down-web", p)), "A scale-down only removes nodes. It adds none if the pools have fewer than 9 in total.")
}

func TestPlanOfAThousandNodesFitsOneScreen(t *testing.T) {
	reasons := []status.Reason{status.PDBBlocked, status.DoNotDisrupt, status.PDBConflict, status.ApprovalRequired, status.PodsUnschedulable}
	for _, troubled := range []int{0, 1, 20, 1000} {
		p := &nodes.Plan{Spec: decode(t, replaceWeb), Zones: []nodes.Zone{{Name: "us-east-1a", Before: 1000, After: 1000}}}
		for i := range 1000 {
			name := fmt.Sprintf("ip-10-100-%d-%d.eu-central-1.compute.internal", i/250, i%250)
			p.Nodes = append(p.Nodes, nodes.Node{Name: name, Zone: "eu-central-1a", Pods: 110, Drift: strings.Repeat("drifted ", 9), Blocked: i < troubled})
			if i < troubled {
				blocker, words := pdbBlocker(name), strings.Repeat("a long explanation ", 40)
				blocker.Reason, blocker.Message = reasons[i%len(reasons)], words
				p.Blockers = append(p.Blockers, blocker.Pause("", now))
				p.Downtime = append(p.Downtime, nodes.Remark{Object: "node/" + name, Message: words})
				p.Warnings, p.Unknown = p.Downtime, p.Downtime
				p.Staying = append(p.Staying, status.Staying{Pod: "db/pg-0", Reason: words})
			}
		}
		shown := Screen{Width: 120}.Text(Plan("replace-web", p))
		assert.LessOrEqual(t, strings.Count(shown, "\n"), 38, shown)
		for line := range strings.SplitSeq(shown, "\n") {
			assert.LessOrEqual(t, columns(line), 120, line)
		}
		assert.Regexp(t, `\n  and 9\d\d more\n`, shown)
		for _, reason := range reasons[:min(troubled, len(reasons))] {
			assert.Contains(t, shown, reason, "no kind of blocker goes unmentioned")
		}
	}
}

func TestSummaryNamesTheJob(t *testing.T) {
	for document, want := range map[string]string{
		"{kind: ReplaceNodes, pools: [asg/a, asg/b], select: All, strategy: TerminateOnly}": "Replace all nodes of asg/a and asg/b (TerminateOnly)",
		"{kind: ReplaceNodes, pools: [asg/a], olderThan: 30d}":                              "Replace selected nodes of asg/a (ReplaceThenTerminate)",
		"{kind: ScaleDownNodes, pools: [asg/a], to: 6}":                                     "Scale asg/a down to 6 nodes",
		"{kind: ScaleDownNodes, pools: [asg/a], nodes: [x]}":                                "Remove 1 node from asg/a",
		"{kind: EvacuateZone, zone: c}":                                                     "Evacuate c",
		"{kind: EvacuateZone, zone: c, mode: Fence}":                                        "Fence c",
		"{kind: ScaleStatefulSets, namespace: s, sets: [{name: data, replicas: 3}]}":        "Scale data to 3 in the namespace s",
	} {
		assert.Equal(t, want, decode(t, document).Summary())
	}
}
