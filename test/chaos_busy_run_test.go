//go:build long

package test_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/workload"
)

// busyEvacuation is the ID of a scene's evacuation.
const busyEvacuation = "leave-" + lab.ZoneC

// busyRun is a scene under way.
type busyRun struct {
	busyScene
	c    *cluster
	open []*rollout
	// mayEnd lists, by rollout ID, the final phases that are allowed besides Completed.
	mayEnd     map[string][]status.Phase
	seenPauses map[string]bool
	// needsCleanup names the last rollout that has warned of a setting which it could not put back during a zonal shift.
	needsCleanup string
	// skippedAddedNode names a node that the evacuation added, and that a person has skipped during the restore.
	skippedAddedNode string
	// reverted is set once the pool names a good image again, and repairs counts the rollouts that replace the bad nodes.
	reverted bool
	repairs  int
}

// cue is something to do at a time into the scene.
type cue struct {
	at time.Duration
	do func()
}

func (b *busyRun) cues() []cue {
	c := b.c
	nightly := c.Pods(workload.NightlyJob)[0]
	cues := []cue{{b.jobRuns, func() { c.Annotate(nightly, kubelet.Finish, string(corev1.PodSucceeded)) }}}
	for _, r := range b.rollouts {
		cues = append(cues, cue{r.startsAt, func() { b.open = append(b.open, r.start(c)) }})
	}
	for _, change := range b.changes {
		cues = append(cues, cue{change.at, func() { c.apply(change) }})
	}
	for _, i := range b.incidents {
		var end func()
		cues = append(cues, cue{i.at, func() { end = b.strike(i) }}, cue{i.at + i.lasts, func() { end() }})
	}
	slices.SortStableFunc(cues, func(a, b cue) int { return cmp.Compare(a.at, b.at) })
	return cues
}

// toTheEnd does each thing at its time, and returns once all rollouts have ended.
func (b *busyRun) toTheEnd() {
	cues, began, moved, last := b.cues(), time.Now(), time.Now(), ""
	for ; len(cues) > 0 || len(b.open) > 0; b.c.lapse(time.Second) {
		for len(cues) > 0 && time.Since(began) >= cues[0].at {
			cues[0].do()
			cues, moved = cues[1:], time.Now()
		}
		var states []string
		b.open = slices.DeleteFunc(b.open, func(r *rollout) bool {
			now := b.attend(r)
			states = append(states, fmt.Sprintf("%s %s %d/%d", r.id, now.Phase, now.Progress.Done, now.Progress.Total))
			return now.Phase.Final()
		})
		b.replaceBadNodes()
		if state := strings.Join(states, ", "); state != last {
			b.log(state)
			moved, last = time.Now(), state
		}
		require.Less(b.c.t, time.Since(moved), stallsAfter, "the rollouts are stuck: %s", last)
	}
}

// attend reads a rollout's status, and acts on it as the person on call would.
func (b *busyRun) attend(r *rollout) status.Status {
	now := r.until("an answer", func(status.Status) bool { return true })
	for _, p := range now.Pauses {
		if !b.seenPauses[r.id+p.ID] {
			b.seenPauses[r.id+p.ID] = true
			b.log(r.id, p.Subject(), p.Message)
			b.answer(r, p)
		}
	}
	if now.Phase == status.Fenced {
		r.post(status.SignalRestore, "")
	}
	if now.Phase.Final() {
		b.readResult(r, now)
	}
	return now
}

// readResult checks how a rollout has ended, and takes note of what it says it has left behind.
func (b *busyRun) readResult(r *rollout, result status.Status) {
	if result.Phase != status.Completed {
		assert.Contains(b.c.t, b.mayEnd[r.id], result.Phase, "%s: %s %v", r.id, result.Message, result.Left)
	}
	warnings := strings.Join(result.Warnings, "\n")
	if strings.Contains(warnings, "a zonal shift away from") {
		b.needsCleanup = r.id
	}
	if match := keptNodesWarning.FindStringSubmatch(warnings); match != nil {
		kept, err := strconv.Atoi(match[1])
		require.NoError(b.c.t, err)
		b.c.Referee.Expect(lab.DefaultGroup, func(g *cloud.Group) { g.Size += kept })
	}
	// The skip may have come too late. If the result names the node, that stays in the group (docs/zone-incident.md).
	if r.id == busyEvacuation && slices.ContainsFunc(result.Left, func(l status.Left) bool { return l.Node == b.skippedAddedNode }) {
		b.c.Referee.Expect(lab.DefaultGroup, func(g *cloud.Group) { g.Size++ })
	}
	if r.id == "web" && b.suffers(imageIsBad) {
		b.revertImage() // A person may have aborted it before the alarm.
	}
}

func (b *busyRun) log(words ...any) {
	b.c.t.Helper()
	b.c.t.Log(append([]any{time.Now().Format(time.TimeOnly)}, words...)...)
}

func (b *busyRun) abort(r *rollout) {
	b.mayEnd[r.id] = append(b.mayEnd[r.id], status.Aborted)
	r.post(status.SignalAbort, "")
}

// answer does what the runbooks say about the pauses that an incident explains. Any other pause has to end by itself.
func (b *busyRun) answer(r *rollout, p status.Pause) {
	switch {
	case p.Reason == status.NewNodesUnhealthy && b.suffers(imageIsBad) && !isRepair(r):
		b.revertImage()
		b.abort(r)
	case p.Reason == status.PDBBlocked && b.suffers(imageIsBad):
		b.allowEvictingUnreadyPods(p)
	case p.Reason == status.CompetingController && !p.AutoResume && b.suffers(poolShrinks):
		r.post(status.SignalResume, "")
	}
}
