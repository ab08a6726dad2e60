package render

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

func barePod(node string) status.Blocker {
	return status.Blocker{
		Reason: status.ApprovalRequired, Node: node, Manual: true, Message: "default/debug-" + node + " has no controller",
		Remedies: []status.Remedy{status.Approve("evict it for good"), status.Skip(node)},
	}
}

func heldByPDB(node string) status.Blocker {
	return status.Blocker{
		Reason: status.PDBBlocked, Node: node, Objects: []string{"pod/db/pg-" + node, "poddisruptionbudget/db/pg"},
		Message: "PDB db/pg allows no eviction of db/pg-" + node,
		Remedies: []status.Remedy{
			status.Fix("relax the PDB"),
			{Text: "delete the pod regardless", Signal: status.SignalForce, Input: &status.Payload{Pod: "db/pg-" + node}},
		},
	}
}

func pausedBy(blockers ...status.Blocker) status.Status {
	st := status.Status{ID: "web", Kind: "ReplaceNodes", Phase: status.Paused}
	for i, b := range blockers {
		st.Pauses = append(st.Pauses, b.Pause(fmt.Sprint("p", i+1), now.Add(-2*time.Minute)))
	}
	return st
}

func TestAStatusGivesEachCauseALineAndASharedRemedyOnce(t *testing.T) {
	data := barePod("e")
	data.Message, data.Remedies = "db/cache has no claim", []status.Remedy{status.Approve("give up its data")}
	st := pausedBy(barePod("a"), heldByPDB("b"), barePod("c"), heldByPDB("d"), data)
	assert.Equal(t, `web: Paused (ReplaceNodes)

Pauses (5)
  ApprovalRequired (2), waits for a person
    p1 on a, for 2m: default/debug-a has no controller
    p3 on c, for 2m: default/debug-c has no controller
    - evict it for good:
        tidegate approve web p1 p3
    - leave this node:
        tidegate skip web NODE
  PDBBlocked (2)
    p2 on b and p4 on d, for 2m: PDB db/pg allows no eviction of db/pg-b
    - relax the PDB; the rollout goes on by itself
    - delete the pod regardless:
        tidegate force web NS/POD --reason WHY
  p5 ApprovalRequired on e, for 2m, waits for a person
    db/cache has no claim
    - give up its data:
        tidegate approve web p5
`, Screen{}.Text(Screen{}.Status(st, now)))

	log := Screen{}.Text(Changes(status.Status{}, st, now))
	assert.Contains(t, log, "tidegate approve web p1 p3\n")
	assert.Equal(t, 1, strings.Count(log, "relax the PDB"))
}

func TestASmallScreenOffersToApproveOnlyWhatItShows(t *testing.T) {
	var blockers []status.Blocker
	for i := range 40 {
		blockers = append(blockers, barePod(fmt.Sprint(i)))
	}
	st, screen := pausedBy(blockers...), Screen{Width: 80, Height: 14}
	shown := screen.Text(screen.Status(st, now))
	assert.Contains(t, shown, "debug-2 has no controller\n    and 37 more\n")
	assert.Contains(t, shown, "tidegate approve web p1 p2 p3\n")
	assert.Contains(t, shown, "\nTo see the rest: tidegate status web\n")

	whole := Screen{}.Text(Screen{}.Status(st, now))
	assert.Contains(t, whole, " p39 p40\n")
	assert.NotContains(t, whole, "To see the rest")
}

func TestAPlanGivesUpNodesBeforeBlockersOrDowntime(t *testing.T) {
	p := &nodes.Plan{Spec: decode(t, replaceWeb)}
	for i := range 30 {
		name := fmt.Sprint("n", i)
		p.Nodes = append(p.Nodes, nodes.Node{Name: name, Drift: "version 1, not 2"})
		p.Restarts = append(p.Restarts, nodes.Remark{Object: "job/" + name, Message: "it starts again"})
		if i < 9 {
			p.Blockers = append(p.Blockers, barePod(name).Pause("", now))
			p.Downtime = append(p.Downtime, nodes.Remark{Object: "deployment/" + name, Message: name + "-0 has to stop first"})
		}
	}
	shown := Screen{}.Text(Plan("web", p))
	for part, count := range map[string]int{
		"has no controller": 9, "has to stop first": 9, "version 1, not 2": 1, "this and 29 more: version": 1,
		"it starts again": 1, "tidegate approve web PAUSE...\n": 1, "To see the rest: add -o json": 1,
	} {
		assert.Equal(t, count, strings.Count(shown, part), "%q in\n%s", part, shown)
	}
}

func TestAPlanNamesTheRolloutThatItWouldAttachTo(t *testing.T) {
	shown := Screen{}.Text(Plan("it's", &nodes.Plan{Spec: decode(t, replaceWeb), AttachesTo: "it's"}))
	assert.Contains(t, shown, "it's is already running, and start would attach to it.")
	assert.Contains(t, shown, `tidegate status 'it'\''s'`)
}
