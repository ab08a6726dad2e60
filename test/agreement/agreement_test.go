//go:build long

// Package agreement_test rolls random clusters in the lab, and compares each plan with what then happened.
package agreement_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/lab/labtest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first cluster")
	seedCount = flag.Uint64("seeds", 100, "how many clusters to roll")
)

// leastShare is how much of what the plans list has to happen.
const leastShare = 0.95

func TestMain(m *testing.M) { labtest.Main(m) }

func TestThePlanAgreesWithTheRun(t *testing.T) {
	var total tally
	t.Run("seed", func(t *testing.T) {
		for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				s := drawScene(seed)
				t.Log(s)
				c := s.stage(t)

				plan := c.plan(s.spec)
				listed, happened := eventsOfPlan(plan), c.roll(s.spec)

				total.add(listed, happened)
				t.Logf("happened: %v; listed and did not happen: %v", happened, without(listed, happened))
				assert.Empty(t, without(happened, listed), "the plan did not list these")
			})
		}
	})
	t.Log(&total)
	listed, happened := total.pauses.listed+total.downtime.listed, total.pauses.happened+total.downtime.happened
	assert.GreaterOrEqual(t, float64(happened), leastShare*float64(listed), "too little of what the plans listed happened")
}

// event is something that a plan foresees and a run shows. Pods change their names and nodes on the way, so an event is
// about a workload wherever it can be.
type event struct {
	// what is a pause's reason, or downtime.
	what string
	// subject is a workload, a node, or "" for the whole rollout.
	subject string
}

const downtime = "downtime"

func (e event) String() string { return strings.TrimSpace(e.what + " " + e.subject) }

// events is a set, in the order of arrival.
type events []event

func (all *events) add(more ...event) {
	for _, e := range more {
		if !slices.Contains(*all, e) {
			*all = append(*all, e)
		}
	}
}

func without(all, others events) events {
	return slices.DeleteFunc(slices.Clone(all), func(e event) bool { return slices.Contains(others, e) })
}

func eventsOfPlan(plan nodes.Plan) events {
	var listed events
	for _, pause := range plan.Blockers {
		listed.add(eventsOfPause(pause)...)
	}
	for _, remark := range plan.Downtime {
		if k, known := kindOfObject(remark.Object); !known {
			listed.add(event{downtime, remark.Object})
		} else if !k.expendable {
			listed.add(event{downtime, k.name})
		}
	}
	return listed
}

// eventsOfPause returns an event for each workload that a pause names. An unreachable node is about the node.
func eventsOfPause(pause status.Pause) events {
	var found events
	for _, object := range pause.Objects {
		if k, known := kindOfObject(object); known && pause.Reason != status.NodeUnreachable {
			found.add(event{string(pause.Reason), k.name})
		}
	}
	if len(found) == 0 {
		found.add(event{string(pause.Reason), pause.Node})
	}
	return found
}

// tally adds up the clusters that were rolled to the end.
type tally struct {
	mu               sync.Mutex
	clusters         int
	pauses, downtime score
}

// score counts the events that plans listed, those of them that happened, and those that happened unlisted.
type score struct{ listed, happened, unlisted int }

func (t *tally) add(listed, happened events) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.clusters++
	for _, e := range listed {
		t.scoreOf(e).listed++
		if slices.Contains(happened, e) {
			t.scoreOf(e).happened++
		}
	}
	for _, e := range without(happened, listed) {
		t.scoreOf(e).unlisted++
	}
}

func (t *tally) scoreOf(e event) *score {
	if e.what == downtime {
		return &t.downtime
	}
	return &t.pauses
}

func (t *tally) String() string {
	return fmt.Sprintf("%d clusters\npauses: %s\ndowntime: %s", t.clusters, t.pauses, t.downtime)
}

func (s score) String() string {
	return fmt.Sprintf("%d listed, of which %d happened; %d happened unlisted", s.listed, s.happened, s.unlisted)
}
