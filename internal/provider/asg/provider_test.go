package asg

import (
	"cmp"
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/provider/pooltest"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/cloud/cloudtest"
)

const (
	zoneA, zoneB, zoneC = "us-east-1a", "us-east-1b", "us-east-1c"

	lag = 80 * time.Millisecond
)

// newProvider is New with waits cut to the lab's pace.
func newProvider() *Provider {
	p := New(func(ctx context.Context) (aws.Config, error) {
		return config.LoadDefaultConfig(ctx, config.WithRetryer(func() aws.Retryer {
			return retry.AddWithMaxBackoffDelay(retry.NewStandard(), time.Millisecond)
		}))
	})
	p.settle = time.Second
	return p
}

// world is one group in the lab's AWS, and a Provider.
type world struct {
	*testing.T
	aws  *cloud.Cloud
	p    *Provider
	name string
}

// newWorld fills in what g leaves out: web, three zones, three instances, room for three more.
func newWorld(t *testing.T, g cloud.Group) world {
	c := cloudtest.Serve(t, cloud.Config{RebalanceAfter: time.Hour})
	g.Name, g.Size, g.Zones = cmp.Or(g.Name, "web"), cmp.Or(g.Size, 3), []string{zoneC, zoneA, zoneB}
	g.Max = cmp.Or(g.Max, g.Size+3)
	c.SetParameter("/image", "ami-1")
	c.Publish("arm", "ami-arm")
	require.NoError(t, c.AddGroup(g))
	return world{t, c, newProvider(), g.Name}
}

func (w world) state() *pool.State {
	w.Helper()
	state, err := w.p.Describe(w.Context(), w.name)
	require.NoError(w, err)
	return state
}

func (w world) settings() cloud.Group {
	g, _ := w.aws.Group(w.name)
	return g
}

func (w world) update(edit func(*cloud.Group)) {
	w.Helper()
	require.NoError(w, w.aws.Update(w.name, edit))
}

func (w world) inject(fault cloud.Fault, action string, calls int) {
	w.Helper()
	require.NoError(w, w.aws.Inject(fault, action, calls))
}

func (w world) order(zone string) pool.Order { return pooltest.NewOrder(w.state(), zone) }

func (w world) launch(order pool.Order) pool.Launch {
	w.Helper()
	launch, err := w.p.Launch(w.Context(), w.name, order, pool.Need{})
	require.NoError(w, err)
	return launch
}

func (w world) withdraw(order pool.Order) string {
	w.Helper()
	instance, err := w.p.Withdraw(w.Context(), w.name, order)
	require.NoError(w, err)
	return instance
}

// restarted is the same world as seen by another process.
func (w world) restarted() world {
	w.p = newProvider()
	return w
}

func node(providerID string) *corev1.Node {
	return &corev1.Node{Spec: corev1.NodeSpec{ProviderID: providerID}}
}

func TestGroupsKeepThePoolContract(t *testing.T) {
	for name, g := range map[string]cloud.Group{
		"launch template":      {},
		"launch configuration": {LaunchConfiguration: "web-1"},
		"warm pool":            {WarmPool: 2},
	} {
		t.Run(name, func(t *testing.T) {
			pooltest.Run(t, func(t *testing.T) pooltest.Fixture {
				w := newWorld(t, g)
				w.aws.SetLag(lag)
				return pooltest.Fixture{
					Ref:      "asg/web",
					Provider: func() pool.Provider { return newProvider() },
					Drift:    func() { require.NoError(t, w.aws.Drift("web", "ami-2")) },
					Node: func(m pool.Machine) *corev1.Node {
						i, _ := w.aws.Instance(m.ID)
						return node(i.ProviderID())
					},
				}
			})
		})
	}
}
