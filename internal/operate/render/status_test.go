package render

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/status"
)

var now = time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)

func paused() status.Status {
	return status.Status{
		ID: "web", Kind: "ReplaceNodes", Phase: status.Paused, Started: now.Add(-time.Hour),
		Progress: status.Progress{Total: 30, Done: 20, Active: 2, Skipped: 1, Failed: 1},
		Pauses:   []status.Pause{pdbBlocker("node-c").Pause("p3", now.Add(-2*time.Minute))},
		Nodes:    []status.Node{{Name: "node-c", Zone: "c", Step: status.Draining, Since: now.Add(-9 * time.Second)}},
		Signals: []status.SignalRecord{
			{Name: status.SignalPause, At: now.Add(-time.Minute), Accepted: true, Input: status.Payload{By: "ops", Reason: "lunch"}},
			{Name: status.SignalApprove, At: now.Add(time.Minute), Cause: "it has ended", Input: status.Payload{Pause: "p1"}},
		},
	}
}

func TestStatusShowsProgressPausesNodesAndSignals(t *testing.T) {
	assert.Equal(t, `web: Paused (ReplaceNodes, started 1h ago)
[#####################>>.......] 20 of 30 done, 2 in flight, 1 skipped, 1 failed replacement

Pauses (1)
  p3 PDBBlocked on node-c, for 2m
    PDB db/pg needs 1 healthy pod and db/pg-1 is the only one, so it can never allow this eviction
    - relax the PDB or add a replica; the rollout goes on by itself
    - leave this node:
        tidegate skip web node-c
    - start anyway:
        tidegate approve web p3

In flight
  node-c  c  Draining  9s
  and 1 more

Recent signals
  1m ago: pause by ops (lunch) was accepted
  0s ago: approve p1 was rejected: it has ended
`, Screen{}.Text(Screen{}.Status(paused(), now)))
}

func TestChangesAreOnlyWhatIsNew(t *testing.T) {
	before, after := paused(), paused()
	assert.Empty(t, Changes(before, after, now))

	after.Phase, after.Progress = status.Running, status.Progress{Total: 30, Done: 22, Active: 1}
	after.Nodes[0].Step = status.Terminating
	after.Signals = append(after.Signals, status.SignalRecord{Name: status.SignalResume, At: now, Accepted: true})
	after.Pauses = []status.Pause{status.Blocker{
		Reason: status.TooManyFailures, Manual: true, Message: "2 failed", Remedies: []status.Remedy{status.Resume("try again")},
	}.Pause("p4", now)}
	assert.Equal(t, `2026-01-05T09:00:00Z resume was accepted
2026-01-05T09:00:00Z pause p3 has ended
2026-01-05T09:00:00Z node-c: Terminating
2026-01-05T09:00:00Z web: Running, 22 of 30 done, 1 in flight
2026-01-05T09:00:00Z p4 TooManyFailures, for 0s, waits for a person: 2 failed
    - try again:
        tidegate resume web
`, Screen{}.Text(Changes(before, after, now)))
}

func TestChangesDoNotTakeALostWorkerForTheEndOfAPause(t *testing.T) {
	recorded := paused()
	recorded.Pauses = []status.Pause{{Reason: status.PDBBlocked, Message: "from the memo"}}
	assert.Equal(t, "2026-01-05T09:00:00Z PDBBlocked: from the memo\n", Screen{}.Text(Changes(paused(), recorded, now)))
}

func TestListClipsMessagesOnlyOnATerminal(t *testing.T) {
	rollouts := []status.Status{paused(), {ID: "evacuate-c", Kind: "EvacuateZone", Phase: status.Fenced, Started: now}}
	assert.Equal(t, `ID          KIND          PHASE   DONE   AGE  REASON      MESSAGE
web         ReplaceNodes  Paused  20/30  1h   PDBBlocked  PDB db/pg needs 1 healthy pod a…
evacuate-c  EvacuateZone  Fenced  0/0    0s   -
`, Screen{Width: 90}.Text(List(rollouts, now)))
	assert.Contains(t, Screen{}.Text(List(rollouts, now)), rollouts[0].Pauses[0].Message)
}

func TestWarningsShowInTheStatusAndOnceInTheLog(t *testing.T) {
	before := status.Status{ID: "web", Kind: "ReplaceNodes", Phase: status.Completed}
	after := before
	after.Warnings = []string{"2 nodes have drifted"}

	assert.Equal(t, "web: Completed (ReplaceNodes)\n\nWarnings (1)\n  2 nodes have drifted\n", Screen{}.Text(Screen{}.Status(after, now)))
	assert.Equal(t, "2026-01-05T09:00:00Z warning: 2 nodes have drifted\n", Screen{}.Text(Changes(before, after, now)))
	assert.Empty(t, Changes(after, after, now))
}
