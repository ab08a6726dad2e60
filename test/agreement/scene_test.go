//go:build long

package agreement_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
)

// pauseAfter is how long a wait must last to count as a pause. A busy machine can stretch an ordinary one to some seconds.
const pauseAfter = 20 * time.Second

// scene is every choice of one seed. Where the pods land is the scheduler's choice, and differs between runs.
type scene struct {
	nodes int
	// kinds are in the order of their creation.
	kinds []kind
	// unreachable silences the first node before the plan is made.
	unreachable bool
	spec        string
}

func (s scene) String() string {
	names := make([]string, len(s.kinds))
	for i, k := range s.kinds {
		names[i] = k.name
	}
	return fmt.Sprintf("%d nodes, unreachable %t, %v, %s", s.nodes, s.unreachable, names, strings.ReplaceAll(s.spec, "\n", "; "))
}

func drawScene(seed uint64) scene {
	random := rand.New(rand.NewPCG(seed, 0))
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	s := scene{nodes: 3 + random.IntN(2), unreachable: oneIn(10)}
	for _, i := range random.Perm(len(smallKinds))[:3+random.IntN(4)] {
		s.kinds = append(s.kinds, smallKinds[i])
	}
	if oneIn(3) {
		s.kinds = append(s.kinds, fillingKinds[random.IntN(len(fillingKinds))])
	}

	spec := []string{"kind: ReplaceNodes"}
	switch {
	case oneIn(8):
		spec = []string{"kind: ScaleDownNodes", fmt.Sprint("to: ", s.nodes-1)}
	case oneIn(6):
		spec = append(spec, "strategy: TerminateOnly")
	}
	budget := fmt.Sprint("maxDisrupted: ", 1+random.IntN(3))
	if oneIn(6) {
		budget += ", maxZones: 1"
	}
	spec = append(spec, "pools: [asg/web]", "budget: {"+budget+"}", "pauseAfter: "+pauseAfter.String())
	if oneIn(6) {
		spec = append(spec, "canary: {nodes: 1, approval: true}")
	}
	switch {
	case oneIn(5):
		spec = append(spec, "startFirst: Always")
	case oneIn(8):
		spec = append(spec, "startFirst: Never")
	}
	s.spec = strings.Join(spec, "\n")
	return s
}

// stage builds the scene in a lab, and returns once the cluster is at rest.
func (s scene) stage(t *testing.T) *cluster {
	c := &cluster{t: t, Lab: labtest.New(t, labtest.Options{
		Nodes: s.nodes, Boot: 300 * time.Millisecond, PodReady: 300 * time.Millisecond,
		Workers: 1, WorkerEnv: []string{"TIDEGATE_POLL_INTERVAL=1s"},
	})}
	c.size = int32(s.nodes)
	c.setPolicy(drainRules)
	for _, k := range s.kinds {
		k.create(app{c, k.name})
	}
	if s.unreachable {
		c.silence(c.NodeNames()[0], s.kinds)
	}
	c.WaitReady(c.pdbs...)
	c.Drift()
	return c
}

// silence makes a node unreachable, and waits until the control plane has marked it and its pods.
func (c *cluster) silence(node string, kinds []kind) {
	c.unreachable = node
	c.SetUnreachable(node, true)
	c.WaitNode(node, func(n *corev1.Node) bool {
		return slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnreachable })
	})
	for _, k := range kinds {
		c.WaitPods(k.name, 0, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node && kubelet.PodReady(pod) })
	}
}
