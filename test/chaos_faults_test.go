package test_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/api/serviceerror"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/ledgerstore"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/proxy"
)

const (
	// lateBy is past the 10 s after which a worker gives a call up, and within the lease that it takes for one.
	lateBy = 12 * time.Second
	// frozenFor is past the heartbeat timeout and that lease, so another attempt has taken over.
	frozenFor = 25 * time.Second
)

// blow is what happens to a write, and to the worker that makes it.
type blow string

const (
	unharmed     blow = "passes"
	killBefore   blow = "is lost as its worker is killed"
	killAfter    blow = "lands and its worker is killed"
	loseReply    blow = "lands and its reply is lost"
	landLate     blow = "lands late"
	outliveKill  blow = "lands late, after its worker is killed"
	freezeBefore blow = "waits while its worker is frozen"
	freezeAfter  blow = "lands and its worker is frozen"
)

// upset is what happens elsewhere at the same moment.
type upset string

const (
	nothingElse      upset = "nothing else happens"
	throttleAWS      upset = "AWS throttles"
	crashTemporal    upset = "Temporal crashes"
	crashAPIServer   upset = "the API server crashes"
	terminateRollout upset = "the rollout is terminated"
	terminateNodes   upset = "the nodes' workflows are terminated"
	pauseAndResume   upset = "the rollout is paused and resumed"
	skipNode         upset = "a node is skipped"
	abortRollout     upset = "the rollout is aborted"
	malformedSignals upset = "malformed signals arrive"
)

// fault strikes at the nth write of a kind, counted over both workers.
type fault struct {
	write proxy.Write
	nth   int
	blow  blow
	upset upset
	// outage is how long a crashed server stays down.
	outage time.Duration
}

func (f fault) String() string {
	return fmt.Sprintf("%s #%d %s, and %s", f.write, f.nth, f.blow, f.upset)
}

// saboteur carries out faults. Each of them heals by itself.
type saboteur struct {
	r *rollout
	// crashing lets one server be down at a time.
	crashing sync.Mutex

	mu             sync.Mutex
	armed, struck  []fault
	writes         map[proxy.Write]int
	underWay       int
	lastDisruption time.Time
	// skipped are the nodes that it has skipped, or whose workflows it has terminated.
	skipped []string
}

func (s *saboteur) intercept(v *victim, write proxy.Write, send func()) (reply bool) {
	f, found := s.take(write)
	if !found {
		send()
		return true
	}
	defer s.healed()
	c := s.r.c
	c.t.Logf("%s %s: %s", time.Now().Format("15:04:05.000"), v.name, f)
	go func() {
		defer s.healed()
		s.cause(f)
	}()

	switch f.blow {
	case unharmed, loseReply:
		send()
	case killBefore:
		v.signal(syscall.SIGKILL)
	case killAfter:
		send()
		v.signal(syscall.SIGKILL)
	case outliveKill:
		v.signal(syscall.SIGKILL)
		fallthrough
	case landLate:
		c.lapse(lateBy)
		send()
	case freezeBefore:
		s.freeze(v)
		send()
	case freezeAfter:
		send()
		s.freeze(v)
	}
	return !slices.Contains([]blow{loseReply, killBefore, killAfter, outliveKill}, f.blow)
}

func (s *saboteur) freeze(v *victim) {
	v.signal(syscall.SIGSTOP)
	s.r.c.lapse(frozenFor)
	v.signal(syscall.SIGCONT)
}

func (s *saboteur) take(write proxy.Write) (f fault, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes[write]++
	i := slices.IndexFunc(s.armed, func(f fault) bool { return f.write == write && f.nth <= s.writes[write] })
	if i < 0 {
		return f, false
	}
	f = s.armed[i]
	s.armed, s.struck = slices.Delete(s.armed, i, i+1), append(s.struck, f)
	s.underWay += 2 // The blow and the upset.
	return f, true
}

func (s *saboteur) healed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.underWay--
	s.lastDisruption = time.Now()
}

func (s *saboteur) noteSkipped(node string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.skipped = append(s.skipped, node)
}

// calm is how long no fault has been under way.
func (s *saboteur) calm() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.underWay > 0 {
		return 0
	}
	return time.Since(s.lastDisruption)
}

// disarm lets no more faults strike, waits for those under way, and returns all that struck.
func (s *saboteur) disarm() []fault {
	s.mu.Lock()
	s.armed = nil
	struck := s.struck
	s.mu.Unlock()
	for s.calm() == 0 {
		time.Sleep(100 * time.Millisecond)
	}
	return struck
}

func (s *saboteur) cause(f fault) {
	r, c, ctx := s.r, s.r.c, s.r.c.t.Context()
	crash := func(kill func(), restart func(context.Context) error) {
		s.crashing.Lock()
		defer s.crashing.Unlock()
		kill()
		c.lapse(f.outage)
		assert.NoError(c.t, restart(context.WithoutCancel(ctx)))
	}
	switch f.upset {
	case nothingElse:
	case throttleAWS:
		assert.NoError(c.t, c.Cloud.Inject(cloud.Throttled, cloud.AnyAction, cloud.Always))
		c.lapse(f.outage)
		c.Cloud.Heal()
	case crashTemporal:
		crash(c.TemporalServer.Kill, c.TemporalServer.Restart)
	case crashAPIServer:
		crash(c.Plane.KillAPIServer, c.Plane.RestartAPIServer)
	case terminateRollout:
		r.insist(func(ctx context.Context) error { return c.Temporal.TerminateWorkflow(ctx, r.id, "", "chaos") })
	case terminateNodes:
		for _, n := range r.inFlight() {
			s.noteSkipped(n.Name)
			r.insist(func(ctx context.Context) error { return c.Temporal.TerminateWorkflow(ctx, n.WorkflowID, "", "chaos") })
		}
	case pauseAndResume:
		r.post(status.SignalPause, "")
		c.lapse(f.outage)
		r.post(status.SignalResume, "")
	case skipNode:
		if nodes := r.inFlight(); len(nodes) > 0 {
			node := nodes[f.nth%len(nodes)].Name
			s.noteSkipped(node)
			r.post(status.SignalSkip, fmt.Sprintf(`{"node": %q}`, node))
		}
	case abortRollout:
		r.post(status.SignalAbort, "")
	case malformedSignals:
		r.post(status.SignalPause, `{"by": `)
		r.post("abrot", "")
		r.post(status.SignalSkip, `{"node": 7}`)
		r.post(status.SignalApprove, `{"pause": "p99"}`)
	}
}

// insist repeats a call to Temporal until it gets through, or the workflow has closed.
func (r *rollout) insist(try func(context.Context) error) {
	_ = wait.PollUntilContextCancel(r.c.t.Context(), 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		err := try(ctx)
		_, closed := errors.AsType[*serviceerror.NotFound](err)
		return err == nil || closed, nil
	}) // It fails only when the test has ended.
}

// post sends a signal and does not wait for its fate.
func (r *rollout) post(name status.Signal, payload string) {
	r.insist(func(ctx context.Context) error {
		return r.c.Temporal.SignalWorkflow(ctx, r.id, "", string(name), rawJSON(payload))
	})
}

// inFlight reads the ledger, as a query would have to wait for a worker.
func (r *rollout) inFlight() (nodes []status.Node) {
	l, err := ledgerstore.New(r.c.Kube, "tidegate").Read(r.c.t.Context())
	if err != nil || l.Rollout(r.id) == nil {
		return nil
	}
	for _, h := range l.Rollout(r.id).Holds {
		nodes = append(nodes, status.Node{Name: h.Node, Zone: h.Zone, WorkflowID: call.NodeID(r.id, call.TaskOf(h))})
	}
	return nodes
}
