package placement_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/placement"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
	"github.com/tidegate/tidegate/lab/plane"
	"github.com/tidegate/tidegate/lab/proc"
)

const verdictsPerCluster = 20

var (
	create = metav1.CreateOptions{}
	atOnce = metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
)

func TestASampleOfVerdictsAgreesWithTheScheduler(t *testing.T) { compareWithScheduler(t, 1000, 5) }

// trial is a control plane with no kubelet, so that nothing moves but what the test and the scheduler move.
type trial struct {
	*testing.T
	kube  kubernetes.Interface
	cache *observe.Cache

	total, agreed int
	kinds         map[string]int
}

func compareWithScheduler(t *testing.T, firstSeed, clusters uint64) {
	ctx := t.Context()
	tools, err := proc.FindTools(".")
	require.NoError(t, err)
	p, err := plane.Start(ctx, t.TempDir(), tools)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	admin, err := p.Client(plane.Admin)
	require.NoError(t, err)
	tr := &trial{T: t, kube: admin, cache: observe.NewCache(admin, "tidegate"), kinds: map[string]int{}}
	tr.createFixtures()
	require.NoError(t, p.StartControllers(ctx, time.Hour))
	require.NoError(t, tr.cache.Start(ctx))
	tr.await("the claims are bound", func(c *snapshot.Cluster) bool {
		return !slices.ContainsFunc(claims, func(name string) bool {
			return c.Claim("shop", "shop-"+name).Status.Phase != corev1.ClaimBound || c.Claim("bank", "bank-"+name).Status.Phase != corev1.ClaimBound
		})
	})

	start := time.Now()
	for seed := range clusters {
		tr.run(newGenerator(firstSeed + seed))
	}
	t.Logf("%d of %d verdicts agree, in %s: %v", tr.agreed, tr.total, time.Since(start).Round(time.Second), tr.kinds)
	assert.GreaterOrEqual(t, tr.agreed*100, tr.total*99)
	assert.Greater(t, tr.kinds["Fits"], tr.total/4)
	assert.Greater(t, tr.kinds["Nowhere"], tr.total/4)
}

func (t *trial) ok(_ any, err error) {
	t.Helper()
	require.NoError(t, err)
}

func (t *trial) createFixtures() {
	ctx, core := t.Context(), t.kube.CoreV1()
	for _, obj := range fixtures() {
		switch o := obj.(type) {
		case *corev1.Namespace:
			t.ok(core.Namespaces().Create(ctx, o, create))
		case *corev1.PersistentVolume:
			t.ok(core.PersistentVolumes().Create(ctx, o, create))
		case *corev1.PersistentVolumeClaim:
			t.ok(core.PersistentVolumeClaims(o.Namespace).Create(ctx, o, create))
		}
	}
	t.ok(t.kube.StorageV1().StorageClasses().Create(ctx, waitingClass("only-c", "c"), create))
	t.ok(t.kube.SchedulingV1().PriorityClasses().Create(ctx, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "high"}, Value: 10}, create))
	t.ok(t.kube.NodeV1().RuntimeClasses().Create(ctx, &nodev1.RuntimeClass{
		ObjectMeta: metav1.ObjectMeta{Name: "sandbox"}, Handler: "sandbox", Overhead: &nodev1.Overhead{PodFixed: st.Quantities("cpu=750m")},
	}, create))
}

func (t *trial) run(g *generator) {
	ctx, core := t.Context(), t.kube.CoreV1()
	nodes := g.nodes()
	for _, node := range nodes {
		t.addNode(node)
	}
	// Residents are bound without the scheduler, so they may break their own rules, as pods do once a cluster has changed.
	var residents []*corev1.Pod
	for range 2 * len(nodes) {
		pod := g.pod()
		pod.Spec.NodeName = pick(g, nodes...).Name
		created := t.addPod(pod)
		switch g.IntN(12) {
		case 0:
			require.NoError(t, core.Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(3600))}))
		case 1:
			created.Status.Phase = corev1.PodSucceeded
			t.ok(core.Pods(pod.Namespace).UpdateStatus(ctx, created, metav1.UpdateOptions{}))
		default:
			residents = append(residents, pod)
		}
	}
	waiting := t.addWaitingClaim(g)
	t.settle(g)

	for range verdictsPerCluster - 1 {
		if i := g.IntN(3 * len(nodes)); i < len(residents) && g.oneIn(2) {
			t.compare(residents[i])
			residents = slices.Delete(residents, i, i+1)
			continue
		}
		pod := g.pod()
		if g.oneIn(10) {
			pod.Spec.RuntimeClassName = new("sandbox")
		}
		t.compare(pod)
	}
	// Preemption and provisioning both go on after the verdict, so only the last pod may start one.
	last := g.pod()
	if g.oneIn(3) {
		last.Namespace, last.Spec.Volumes = "shop", nil
		st.Mounts(waiting)(last)
	} else {
		last.Spec.PriorityClassName = "high"
	}
	t.compare(last)

	for _, namespace := range []string{"shop", "bank"} {
		require.NoError(t, core.Pods(namespace).DeleteCollection(ctx, atOnce, metav1.ListOptions{}))
	}
	require.NoError(t, core.Nodes().DeleteCollection(ctx, atOnce, metav1.ListOptions{}))
}

// addNode waits for the controller manager to take off the taint that every new node gets.
func (t *trial) addNode(node *corev1.Node) {
	created, err := t.kube.CoreV1().Nodes().Create(t.Context(), node, create)
	require.NoError(t, err)
	t.await("the node is usable", func(c *snapshot.Cluster) bool {
		seen := c.Node(node.Name)
		return seen != nil && seen.UID == created.UID && len(seen.Spec.Taints) == len(node.Spec.Taints)
	})
}

func (t *trial) addPod(pod *corev1.Pod) *corev1.Pod {
	created, err := t.kube.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, create)
	require.NoError(t, err)
	return created
}

func (t *trial) addWaitingClaim(g *generator) string {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("waiting-", g.seed)}}
	claim.Spec.StorageClassName, claim.Spec.Resources.Requests = new("only-c"), st.Quantities("storage=1Gi")
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	t.ok(t.kube.CoreV1().PersistentVolumeClaims("shop").Create(t.Context(), claim, create))
	return claim.Name
}

// settle waits until the scheduler has seen the nodes: it places a pod on one that was added after them.
func (t *trial) settle(g *generator) {
	b, name := st.New(), fmt.Sprint("sentinel-", g.seed)
	t.addNode(b.Node(name, "a", st.Allocatable("pods=1"), st.Tainted("sentinel", corev1.TaintEffectNoSchedule)))
	pod := b.Pod("shop/"+name, "", st.NodeSelector(host+"="+name), st.Tolerates("sentinel"), st.Mounts("shop-a"))
	pod.Spec.Containers[0].Image = "none"
	t.addPod(pod)
	t.await("the sentinel is placed", func(c *snapshot.Cluster) bool { return len(c.PodsOn(name)) == 1 })
}

// compare asks for a verdict on a new pod, or on the successor of one that has a node, and then lets the scheduler try.
func (t *trial) compare(pod *corev1.Pod) {
	ctx, pods := t.Context(), t.kube.CoreV1().Pods(pod.Namespace)
	subject := pod
	if pod.Spec.NodeName == "" {
		// A dry run shows the pod as admission leaves it.
		admitted, err := pods.Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(t, err)
		subject = snapshot.Trim(admitted).(*corev1.Pod)
	}
	var verdict placement.Verdict
	var allowed []string
	t.cache.Read(func(c *snapshot.Cluster) {
		if pod.Spec.NodeName != "" {
			subject = c.Pod(pod.Namespace, pod.Name)
		}
		verdict = placement.New(c).Fits(subject)
		for _, node := range c.Nodes() {
			if placement.New(c).Place(subject, placement.Preference{Only: named(node.Name)}).Outcome == placement.Fits {
				allowed = append(allowed, node.Name)
			}
		}
	})

	if pod.Spec.NodeName != "" {
		t.removePod(pod)
		pod.Spec.NodeName = ""
		t.kinds["successors"]++
	}
	actual := t.decision(t.addPod(pod))
	if actual.Outcome == placement.Nowhere {
		t.removePod(pod)
	}

	t.total++
	t.kinds[string(verdict.Outcome)]++
	if verdict.Cause != "" {
		t.kinds["Nowhere: "+string(verdict.Cause)]++
	}
	if verdict.Outcome == actual.Outcome && (actual.Node == "" || slices.Contains(allowed, actual.Node)) {
		t.agreed++
		return
	}
	t.Logf("%s: predicted %+v on %v, but the scheduler: %+v\n%s", pod.Name, verdict, allowed, actual, &subject.Spec)
	assert.NotEqual(t, placement.Nowhere, verdict.Outcome, "the scheduler found a place for %s", pod.Name)
}

func (t *trial) removePod(pod *corev1.Pod) {
	require.NoError(t, t.kube.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, atOnce))
	t.await("the pod is gone", func(c *snapshot.Cluster) bool { return c.Pod(pod.Namespace, pod.Name) == nil })
}

// decision waits for the scheduler.
func (t *trial) decision(created *corev1.Pod) (actual placement.Verdict) {
	t.await("the scheduler has decided on "+created.Name, func(c *snapshot.Cluster) bool {
		pod := c.Pod(created.Namespace, created.Name)
		if pod == nil || pod.UID != created.UID {
			return false
		}
		node := pod.Spec.NodeName
		for _, v := range c.Volumes(pod) {
			if selected := v.Claim.Annotations["volume.kubernetes.io/selected-node"]; selected != "" {
				node = selected
			}
		}
		switch {
		case node != "":
			actual = fits(node)
		case len(pod.Status.Conditions) > 0 && pod.Status.NominatedNodeName != "":
			actual.Outcome = placement.Preempts
		case len(pod.Status.Conditions) > 0:
			actual = placement.Verdict{Outcome: placement.Nowhere, Message: pod.Status.Conditions[0].Message}
		}
		return actual.Outcome != ""
	})
	return actual
}

func (t *trial) await(what string, condition func(*snapshot.Cluster) bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	for {
		changed, met := t.cache.Changed(), false
		if t.cache.Read(func(c *snapshot.Cluster) { met = condition(c) }); met {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			require.FailNow(t, "timed out until "+what)
		}
	}
}
