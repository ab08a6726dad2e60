package test_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/ledgerstore"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/proxy"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the chaos tests")
	seedCount = flag.Uint64("seeds", 2, "how many seeds each chaos test runs")
)

// stuckAfter is how long after the last fault a rollout must have ended. Nothing in a scene blocks
// one, so not even a pause would excuse it.
const stuckAfter = 2 * time.Minute

func TestChaos(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			tellHowToRepeat(t, seed)
			play(t, drawScene(seed))
		})
	}
}

func tellHowToRepeat(t *testing.T, seed uint64) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("repeat these choices with: make chaos SEED=%d", seed)
		}
	})
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// drawScene makes every choice of a seed. Any six seeds in a row cover every job.
func drawScene(seed uint64) scene {
	random := rand.New(rand.NewPCG(seed, 0))
	s := scene{
		job:    []job{replaceFirst, replaceFirst, renameSet, terminateFirst, scaleDown, evacuation}[seed%6],
		budget: pick(random, 1, 2, 2), lag: pick(random, 0, 300*time.Millisecond),
	}
	s.bySize = seed%6 == 0 || (s.job == terminateFirst || s.job == scaleDown) && pick(random, false, true)
	counts := s.writes()
	var writes []proxy.Write
	for _, write := range slices.Sorted(maps.Keys(counts)) {
		writes = append(writes, slices.Repeat([]proxy.Write{write}, min(counts[write], 5))...)
	}
	for i := range 4 {
		f := fault{write: pick(random, writes...), outage: time.Duration(1+random.IntN(5)) * time.Second}
		f.nth = 1 + random.IntN(counts[f.write])
		// The first two are those that cost a timeout or end the rollout.
		if i < 2 {
			f.blow = pick(random, killBefore, killAfter, landLate, outliveKill, freezeBefore, freezeAfter)
			f.upset = pick(random, nothingElse, nothingElse, nothingElse, crashTemporal, crashAPIServer, terminateRollout, terminateNodes, skipNode, abortRollout)
		} else {
			f.blow = pick(random, loseReply, loseReply, unharmed)
			f.upset = pick(random, throttleAWS, pauseAndResume, malformedSignals)
		}
		if f.blow == freezeBefore && f.write.ToAWS() {
			f.blow = freezeAfter // Nothing can fence off a call to AWS that arrives after its lease.
		}
		s.faults = append(s.faults, f)
	}
	return s
}

// play runs a scene on two workers, checks how it ends, and returns the faults that struck.
func play(t *testing.T, s scene) []fault {
	t.Parallel()
	c := &cluster{t: t, Lab: labtest.New(t, labtest.Options{
		Boot: 300 * time.Millisecond, Cloud: cloud.Config{Lag: s.lag}, OwnTemporal: s.has(crashTemporal), Patience: time.Minute,
		Groups: group(s.nodes(), func(g *cloud.Group) {
			if s.bySize {
				g.LaunchConfiguration = "web-1"
			}
		}),
	})}
	t.Logf("%s: budget %d, launch configuration %t, lag %s", s.job, s.budget, s.bySize, s.lag)
	r := &rollout{c, "chaos"}
	sab := &saboteur{r: r, armed: slices.Clone(s.faults), writes: map[proxy.Write]int{}, lastDisruption: time.Now()}
	workers := []*victim{c.startVictim("worker-a", sab.intercept), c.startVictim("worker-b", sab.intercept)}
	defer sab.disarm()
	original := c.NodeNames()
	kind, spec, check := s.stage(c)
	c.Eventually(func(t *assert.CollectT) {
		for _, v := range workers {
			assert.NoError(t, v.ready(c.t.Context()))
		}
	})
	c.lapse(2 * s.lag) // The cloud's answers must show the drift.
	c.start(r.id, kind, spec)

	for !r.over() {
		if sab.calm() > stuckAfter {
			r.logState()
			require.FailNow(t, "the rollout is stuck", "it has not ended %s after the last fault", stuckAfter)
		}
		c.lapse(time.Second)
	}
	struck := sab.disarm()
	// A thawed attempt runs on until its next heartbeat is refused.
	if slices.ContainsFunc(struck, func(f fault) bool { return f.blow == freezeBefore || f.blow == freezeAfter }) {
		c.lapse(5*time.Second - sab.calm())
	}

	end, err := r.result()
	if !slices.ContainsFunc(struck, func(f fault) bool { return f.upset == terminateRollout }) {
		require.NoError(t, err)
		assert.Contains(t, endsAfter(struck), end.Phase)
	}
	// A node that is skipped while a restore removes it has to stay, until a person scales down.
	for _, node := range c.NodeNames() {
		if s.job == evacuation && slices.Contains(sab.skipped, node) && !slices.Contains(original, node) {
			require.Equal(t, status.Partial, end.Phase)
			c.scaleDownByName(node)
		}
	}
	if s.job == evacuation {
		r.removeWhatAnAbortKept(end)
	}
	c.awaitNothingLeft()
	check(end.Phase)
	t.Logf("ended %q after %d faults", end.Phase, len(struck))
	return struck
}

var keptNodesWarning = regexp.MustCompile(`the abort does not remove the (\d+) nodes? that the evacuation added`)

// removeWhatAnAbortKept follows an aborted evacuation's warning: it scales down the added nodes that the
// warning names, and no others. If the rollout was terminated, the warning is in its recovery's result.
func (r *rollout) removeWhatAnAbortKept(end status.Status) {
	c := r.c
	var neverStarted *serviceerror.NotFound
	if recovered, err := (&rollout{c, call.RecoverID(r.id)}).result(); !errors.As(err, &neverStarted) {
		require.NoError(c.t, err)
		end = recovered
	}
	warnings := strings.Join(end.Warnings, "\n")
	if !keptNodesWarning.MatchString(warnings) {
		return
	}
	for _, node := range c.NodeNames() {
		if machine, ok := c.InstanceOf(node); ok && strings.Contains(warnings, machine.ID+" in asg/web") {
			c.t.Logf("the abort kept %s", node)
			c.scaleDownByName(node)
		}
	}
}

func (c *cluster) scaleDownByName(node string) {
	c.start("remove-"+node, "ScaleDownNodes", "pools: [asg/web]\nnodes: ["+node+"]").ends(status.Completed)
}

// endsAfter lists the phases in which a rollout may end. Only what a person does excuses any work.
func endsAfter(struck []fault) []status.Phase {
	phases := []status.Phase{status.Completed}
	for _, f := range struck {
		switch f.upset {
		case abortRollout:
			phases = append(phases, status.Aborted)
		case skipNode, terminateNodes:
			phases = append(phases, status.Partial)
		}
	}
	return phases
}

// over reports whether the workflow has closed and the ledger is empty. It restores a zone that is Fenced.
func (r *rollout) over() bool {
	ctx, cancel := context.WithTimeout(r.c.t.Context(), 5*time.Second)
	defer cancel()
	described, err := r.c.Temporal.DescribeWorkflow(ctx, r.id, "")
	if err != nil {
		return false
	}
	if info := described.RawResponse.GetWorkflowExecutionInfo(); info.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		if phase := info.GetSearchAttributes().GetIndexedFields()[status.PhaseAttribute]; string(phase.GetData()) == `"`+string(status.Fenced)+`"` {
			r.post(status.SignalRestore, "")
		}
		return false
	}
	l, err := ledgerstore.New(r.c.Kube, "tidegate").Read(ctx)
	return errors.Is(err, ledgerstore.ErrMissing) || err == nil && len(l.Rollouts) == 0
}

// awaitNothingLeft allows the minute in which recovery must act.
func (c *cluster) awaitNothingLeft() {
	c.t.Helper()
	c.Eventually(func(t *assert.CollectT) {
		leftovers, err := c.Referee.Leftovers(c.t.Context())
		require.NoError(t, err)
		assert.Empty(t, leftovers)
		if l, err := ledgerstore.New(c.Kube, "tidegate").Read(c.t.Context()); !errors.Is(err, ledgerstore.ErrMissing) {
			require.NoError(t, err)
			assert.Empty(t, l.Rollouts)
		}
		open, err := c.Temporal.ListWorkflow(c.t.Context(), &workflowservice.ListWorkflowExecutionsRequest{
			Query: "ExecutionStatus = 'Running' AND WorkflowType != '" + call.ClaimWorkflow + "'",
		})
		require.NoError(t, err)
		for _, run := range open.GetExecutions() {
			assert.Fail(t, "a workflow still runs", run.GetExecution().GetWorkflowId())
		}
	})
}
