//go:build long

package test_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/provider/karpenter"
	"github.com/tidegate/tidegate/internal/provider/pooltest"
	"github.com/tidegate/tidegate/lab"
	labkarpenter "github.com/tidegate/tidegate/lab/karpenter"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/plane"
	"github.com/tidegate/tidegate/lab/referee"
	"github.com/tidegate/tidegate/lab/workload"
)

// nodePools returns a provider that holds only the worker's rights.
func nodePools(l *labtest.Lab) pool.Provider {
	return karpenter.New(dynamic.NewForConfigOrDie(l.Plane.Config(plane.Worker)))
}

func TestKarpenterPoolsKeepThePoolContract(t *testing.T) {
	t.Parallel()
	// A lab is dear, so the checks share one and have a pool each.
	pools := make([]labkarpenter.Pool, pooltest.Checks())
	for i := range pools {
		pools[i] = labkarpenter.Pool{Name: fmt.Sprint("pool-", i), Nodes: 2, MaxSize: 4}
	}
	l := labtest.New(t, labtest.Options{NodePools: pools})
	l.Referee.AllowTermination("*")
	nodes := l.Nodes()

	pooltest.Run(t, func(t *testing.T) pooltest.Fixture {
		own := pools[:1]
		pools = pools[1:]
		first := slices.IndexFunc(nodes, func(n corev1.Node) bool { return n.Labels["pool"] == own[0].Name })
		return pooltest.Fixture{
			Ref:      pool.Ref("nodepool/" + own[0].Name),
			Provider: func() pool.Provider { return nodePools(l) },
			Drift:    func() { require.NoError(t, l.Karpenter.Drift(t.Context(), own, "new")) },
			Node: func(m pool.Machine) *corev1.Node {
				return &nodes[slices.IndexFunc(nodes, func(n corev1.Node) bool { return n.Labels[corev1.LabelHostname] == m.ID })]
			},
			Need: pool.Need{Pods: []*corev1.Pod{workload.Pod("web")}, Replacement: mark.Replacement{Rollout: "test", Node: nodes[first].Name}},
		}
	})
}

func TestKarpenterIsNotNeededByOtherClusters(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, labtest.Options{Nodes: 1})
	node := l.Nodes()[0]
	node.Labels["karpenter.sh/nodepool"] = "web"

	names, err := nodePools(l).List(l.Context(), []*corev1.Node{&node})
	require.NoError(t, err)
	assert.Empty(t, names)
	assert.Contains(t, l.Tidegate("plan", "replace", "--pool", "nodepool/web").Exits(1).Stderr, "nodepool/web")
	_, err = nodePools(l).Describe(l.Context(), "web")
	assert.ErrorIs(t, err, pool.ErrNotFound)
	assert.ErrorContains(t, err, "it has no Karpenter")
	l.RequireClean()
}

func TestKarpenterClaimsAreJudgedByTheReferee(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, labtest.Options{NodePools: []labkarpenter.Pool{{Name: "web", Nodes: 3, MaxSize: 9}}})
	nodes, p := l.Nodes(), nodePools(l)
	claim := func(i int) string { return nodes[i].Labels[corev1.LabelHostname] }
	broke := func(rules ...referee.Rule) {
		t.Helper()
		l.Eventually(func(t *assert.CollectT) { assert.GreaterOrEqual(t, len(l.Report().Violations), len(rules)) })
		violations, err := l.Referee.TakeViolations(l.Context())
		require.NoError(t, err)
		var broken []referee.Rule
		for _, v := range violations {
			broken = append(broken, v.Rule)
		}
		require.Equal(t, rules, broken, "%v", violations)
	}
	launch := func(old string) {
		t.Helper()
		_, err := p.Launch(l.Context(), "web", pooltest.NewOrder(&pool.State{}, lab.ZoneA), pool.Need{Replacement: mark.Replacement{Node: old}})
		require.NoError(t, err)
	}
	l.Referee.Limit(referee.Limits{MaxDisrupted: referee.Unlimited, MaxSurge: 1})

	launch(nodes[0].Name)
	broke()
	assert.Contains(t, fmt.Sprint(l.Leftovers()), "claim test-")
	launch("no-such-node")
	broke(referee.ExtraReplacement)
	launch(nodes[1].Name)
	broke(referee.MaxSurge)

	_, err := p.Terminate(l.Context(), "web", claim(0), true)
	require.NoError(t, err)
	broke(referee.UnsafeTermination)

	l.EditNode(nodes[2].Name, func(n *corev1.Node) { mark.AsReplacement(n, mark.Replacement{Node: "another"}) })
	require.NoError(t, l.Plane.WriteKubeconfig(l.Dir+"/karpenter", plane.Karpenter))
	l.Kubectl("--kubeconfig=karpenter", "delete", "nodeclaim", claim(2), "--wait=false").OK()
	broke(referee.CloudChoseVictim)

	report := l.Report()
	assert.Equal(t, [2]int{3, 1}, [2]int{report.Launches, report.Terminations})
}
