package health

import (
	"fmt"
	"slices"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// podsNamed is how many of a workload's pods its evidence spells out.
const podsNamed = 3

// describeWorkload writes the evidence against a workload. The symptoms must be sorted, the worst first.
func describeWorkload(owner workload.Owner, symptoms []symptom, p peers) Trouble {
	t := Trouble{Finding: ledger.Finding{UID: owner.UID, Objects: []string{owner.Object()}}, Severity: symptoms[0].severity}
	var pods []string
	for i, s := range symptoms {
		node := s.pod.Spec.NodeName
		pods = append(pods, fmt.Sprintf("%s on %s %s", s.pod.Name, node, s))
		if i < podsNamed {
			t.Objects = append(t.Objects, eviction.PodObject(s.pod), "node/"+node)
		}
		if !slices.Contains(t.Nodes, node) {
			t.Nodes = append(t.Nodes, node)
		}
	}
	onOld := "it has no pod left on old nodes, where it was healthy"
	if p.old > 0 {
		onOld = fmt.Sprintf("on old nodes it has %d of %s ready", p.oldReady, text.Count(p.old, "pod"))
	}
	t.Evidence = fmt.Sprintf("%s: %s, while %s", owner, text.List(pods, podsNamed), onOld)
	return t
}

// String says what is wrong with the pod, to follow its name.
func (s symptom) String() string {
	history := ""
	switch crashed, _ := crashes(s.pod); {
	case crashed == 1:
		history = "a crash"
	case crashed > 1:
		history = fmt.Sprintf("%d crashes", crashed)
	case s.lapses > 1:
		history = fmt.Sprintf("going down %d times", s.lapses)
	}
	state := eviction.Ailment(s.pod)
	switch {
	case snapshot.Finished(s.pod):
		return "has failed"
	case snapshot.PodReady(s.pod):
		state = "is ready again"
	case s.severity == Stalled && history == "":
		return state + ", and never was"
	}
	if history == "" {
		return state
	}
	return state + " after " + history
}
