// Package asg operates EC2 Auto Scaling groups as pools.
//
// AWS's reads trail its writes, and a repeat that trusts a stale read can shrink or grow a group twice.
// So each write here returns only once a read shows it, or a few seconds have passed.
package asg

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/provider/awscall"
)

// Kind is the pool.Ref kind of an Auto Scaling group.
const Kind = "asg"

// Provider is the pool.Provider for Auto Scaling groups. It is safe for concurrent use.
type Provider struct {
	connect func(context.Context) (*clients, error)
	// settle is the longest that we wait for a read to show a write.
	settle time.Duration
	// recheck is how long EC2's answer that an instance is not off is cached.
	recheck time.Duration

	busy locks

	// Losing any of these costs calls or time, never safety.
	owners       memo[string, owner]       // by instance
	ec2Instances memo[string, inventory]   // by group
	promotions   memo[string, promotions]  // by group
	images       memo[templateRef, string] // of numbered versions, which never change
	refused      memo[string, string]      // by group: why LaunchInstances would not serve it
	declined     memo[string, struct{}]    // by token: orders known to have launched nothing
}

var _ pool.Provider = (*Provider)(nil)

type clients struct {
	region  string
	scaling *autoscaling.Client
	ec2     *ec2.Client
	ssm     *ssm.Client
	eks     *eks.Client
}

// New returns a Provider. It calls load when AWS is first needed, and again after a failure.
func New(load func(context.Context) (aws.Config, error)) *Provider {
	return &Provider{
		settle:  5 * time.Second,
		recheck: 5 * time.Second,
		connect: awscall.Lazy(load, func(c aws.Config) *clients {
			return &clients{c.Region, autoscaling.NewFromConfig(c), ec2.NewFromConfig(c), ssm.NewFromConfig(c), eks.NewFromConfig(c)}
		}),
	}
}

// Adopt does nothing, since a group keeps no annotations for its instances.
func (*Provider) Adopt(context.Context, string, string) error { return nil }

// run gives f the clients, and words its error as "ACTION asg/NAME: cause".
func (p *Provider) run(ctx context.Context, action, name string, f func(*clients) error) error {
	c, err := p.connect(ctx)
	if err == nil {
		err = f(c)
	}
	if err != nil {
		return fmt.Errorf("%s %s/%s: %w", action, Kind, name, awscall.Plain(err))
	}
	return nil
}

// await asks until seen says yes or p.settle has passed, and returns the last answer.
func (p *Provider) await(ctx context.Context, seen func(context.Context) (bool, error)) (bool, error) {
	deadline := time.Now().Add(p.settle)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		last := !time.Now().Before(deadline)
		ok, err := seen(ctx)
		if ok || last || errors.Is(awscall.Plain(err), pool.ErrRefused) || errors.Is(err, pool.ErrNotFound) {
			return ok, err
		}
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-time.After(min(pause, time.Until(deadline))):
		}
	}
}

// awaitGroup waits a while for a successful write to show in a reading of the group.
func (p *Provider) awaitGroup(ctx context.Context, c *clients, name string, shows func(group) bool) {
	_, _ = p.await(ctx, func(ctx context.Context) (bool, error) {
		g, err := c.group(ctx, name, settingsOnly)
		return err == nil && shows(g), err
	})
}

// memo is a map that is safe for concurrent use. The zero value is empty.
type memo[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]V
}

func (m *memo[K, V]) get(key K) (V, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, ok := m.values[key]
	return value, ok
}

// maxMemo keeps a long-lived worker from growing. A full memo starts again.
const maxMemo = 50_000

func (m *memo[K, V]) set(key K, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil || len(m.values) >= maxMemo {
		m.values = map[K]V{}
	}
	m.values[key] = value
}

// locks serialises read-then-write calls, so that a timed-out attempt and its retry cannot both act on one reading.
type locks struct {
	// held maps a key to a channel that is closed when the key is released.
	held sync.Map
}

// with runs f while no other call with this key runs.
func (l *locks) with(ctx context.Context, key string, f func() error) error {
	released := make(chan struct{})
	for {
		holder, taken := l.held.LoadOrStore(key, released)
		if !taken {
			break
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-holder.(chan struct{}):
		}
	}
	defer close(released)
	defer l.held.Delete(key)
	return f()
}
