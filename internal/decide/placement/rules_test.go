package placement_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/decide/placement"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

const (
	zone = corev1.LabelTopologyZone
	host = corev1.LabelHostname
)

var everyNode = []string{"a1", "b1", "c1"}

// threeZones has the nodes a1, b1 and c1. The options apply to c1.
func threeZones(options ...func(*corev1.Node)) *st.Builder {
	b := st.New()
	b.Node("a1", "a")
	b.Node("b1", "b")
	b.Node("c1", "c", options...)
	return b
}

func fits(node string) placement.Verdict {
	return placement.Verdict{Outcome: placement.Fits, Node: node}
}

func nowhere(cause placement.Cause, field, clauses string) placement.Verdict {
	return placement.Verdict{
		Outcome: placement.Nowhere, Cause: cause, Field: field, Message: "0 of 3 nodes fit: " + clauses,
		SpreadOnly: cause == placement.CauseSpread,
	}
}

func lacks(clauses string) placement.Verdict {
	return nowhere(placement.CauseResources, "spec.containers[*].resources.requests", clauses)
}

func unknown(node, field, message string) placement.Verdict {
	return placement.Verdict{Outcome: placement.Unknown, Node: node, Field: field, Message: message}
}

func initContainer(requests string, sidecar bool) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		c := corev1.Container{Name: "init", Resources: corev1.ResourceRequirements{Requests: st.Quantities(requests)}}
		if sidecar {
			c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, c)
	}
}

func hostPort(address string, protocol corev1.Protocol) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80, HostIP: address, Protocol: protocol}}
	}
}

func priority(value int32) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.Priority = &value }
}

func minThreeDomains(c *corev1.TopologySpreadConstraint) { c.MinDomains = new(int32(3)) }

func honorTaints(c *corev1.TopologySpreadConstraint) {
	c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
}

func ignoreAffinity(c *corev1.TopologySpreadConstraint) {
	c.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore)
}

func byRevision(c *corev1.TopologySpreadConstraint) { c.MatchLabelKeys = []string{"revision"} }

func waitingClass(name string, zones ...string) *storagev1.StorageClass {
	class := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: "example.com/disks",
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
	if zones != nil {
		class.AllowedTopologies = []corev1.TopologySelectorTerm{{
			MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: zone, Values: zones}},
		}}
	}
	return class
}

type options = []func(*corev1.Pod)

// rule is a pod, to be judged in threeZones beside a Deployment web that has a pod on every node.
type rule struct {
	pod, web options
	c1       func(*corev1.Node)
	want     placement.Verdict
}

func checkRules(t *testing.T, rules map[string]rule) {
	for name, r := range rules {
		t.Run(name, func(t *testing.T) {
			b := threeZones()
			if r.c1 != nil {
				b = threeZones(r.c1)
			}
			b.Deployment("web", everyNode, r.web...)
			assert.Equal(t, r.want, placement.New(b.Cluster).Fits(b.Pod("p", "", r.pod...)))
		})
	}
}

func TestRequestsMustFitWhatIsLeft(t *testing.T) {
	half, one := options{st.Requests("cpu=2")}, st.Requests("cpu=1")
	overhead := func(p *corev1.Pod) { p.Spec.Overhead = st.Quantities("cpu=1001m") }
	podLevel := func(p *corev1.Pod) { p.Spec.Resources = &corev1.ResourceRequirements{Requests: st.Quantities("cpu=3")} }
	checkRules(t, map[string]rule{
		"exactly":          {pod: half, web: half, want: fits("a1")},
		"a little over":    {pod: options{st.Requests("cpu=2001m")}, web: half, want: lacks("3 lack cpu")},
		"two resources":    {pod: options{st.Requests("cpu=1,memory=17Gi")}, c1: st.Allocatable("cpu=500m"), want: lacks("2 lack memory, 1 lacks cpu")},
		"init container":   {pod: options{one, initContainer("cpu=2", false)}, web: half, want: fits("a1")},
		"sidecar":          {pod: options{one, initContainer("cpu=2", true)}, web: half, want: lacks("3 lack cpu")},
		"overhead":         {pod: options{one, overhead}, web: half, want: lacks("3 lack cpu")},
		"pod level":        {pod: options{podLevel}, web: half, want: nowhere(placement.CauseResources, "spec.resources.requests", "3 lack cpu")},
		"extended":         {pod: options{st.Requests("example.com/gpu=1")}, c1: st.Allocatable("example.com/gpu=1"), want: fits("c1")},
		"extended missing": {pod: options{st.Requests("example.com/gpu=1")}, want: lacks("3 lack example.com/gpu")},
		"overcommitted":    {web: options{st.Requests("cpu=5")}, want: fits("a1")},
		"finished peer":    {pod: half, web: options{st.Requests("cpu=4"), st.Succeeded}, want: fits("a1")},
		"terminating peer": {pod: half, web: options{st.Requests("cpu=4"), st.Terminating}, want: lacks("3 lack cpu")},
		"pod count": {
			pod: options{st.NodeSelector(zone + "=c")}, c1: st.Allocatable("pods=1"),
			want: nowhere(placement.CauseResources, "", "2 do not match its node selector, 1 is at the limit of pods"),
		},
	})
}

func TestTaintsAndNodeAffinityRuleOutNodes(t *testing.T) {
	inC := st.NodeAffinity(zone, corev1.NodeSelectorOpIn, "c")
	checkRules(t, map[string]rule{
		"taint": {
			pod: options{inC}, c1: st.Tainted("gpu", corev1.TaintEffectNoExecute),
			want: nowhere(placement.CauseTaints, "spec.tolerations", "2 do not match its node affinity, 1 has a taint it does not tolerate (such as gpu)"),
		},
		"tolerated":  {pod: options{inC, st.Tolerates("gpu")}, c1: st.Tainted("gpu", corev1.TaintEffectNoSchedule), want: fits("c1")},
		"soft taint": {pod: options{inC}, c1: st.Tainted("old", corev1.TaintEffectPreferNoSchedule), want: fits("c1")},
		"cordon": {
			pod: options{inC}, c1: st.Cordoned,
			want: nowhere(placement.CauseNodeAffinity, "spec.affinity.nodeAffinity", "2 do not match its node affinity, 1 is cordoned"),
		},
		"tolerated cordon": {pod: options{inC, st.Tolerates("")}, c1: st.Cordoned, want: fits("c1")},
	})
}

func TestOtherPodsRuleOutNodes(t *testing.T) {
	port := options{hostPort("", corev1.ProtocolTCP)}
	db := st.Labels("app=db")
	elsewhere := func(p *corev1.Pod) { p.Namespace = "other" }
	everyNamespace := func(p *corev1.Pod) {
		p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].NamespaceSelector = &metav1.LabelSelector{}
	}
	repelled := nowhere(placement.CausePodAffinity, "metadata.labels", "3 would break another pod's anti-affinity")
	checkRules(t, map[string]rule{
		"same port": {
			pod: options{hostPort("127.0.0.2", "")}, web: port,
			want: nowhere(placement.CauseHostPort, "spec.containers[*].ports[*].hostPort", "3 have its host port in use"),
		},
		"other protocol": {pod: options{hostPort("", corev1.ProtocolUDP)}, web: port, want: fits("a1")},
		"other address":  {pod: options{hostPort("127.0.0.2", "")}, web: options{hostPort("127.0.0.3", "")}, want: fits("a1")},
		"affinity":       {pod: options{st.Near(zone, "app=web")}, want: fits("a1")},
		"affinity to nothing": {
			pod:  options{st.Near(zone, "app=db")},
			want: nowhere(placement.CausePodAffinity, "spec.affinity.podAffinity", "3 do not meet its pod affinity"),
		},
		"first of its kind": {pod: options{db, st.Near(zone, "app=db")}, want: fits("a1")},
		"anti-affinity": {
			pod:  options{st.Apart(host, "app=web")},
			want: nowhere(placement.CausePodAffinity, "spec.affinity.podAntiAffinity", "3 would break its pod anti-affinity"),
		},
		"another's anti-affinity":  {pod: options{db}, web: options{st.Apart(host, "app=db")}, want: repelled},
		"in another namespace":     {pod: options{db, elsewhere}, web: options{st.Apart(host, "app=db")}, want: fits("a1")},
		"by a namespace selector":  {pod: options{db, elsewhere}, web: options{st.Apart(host, "app=db"), everyNamespace}, want: repelled},
		"a label that no node has": {pod: options{st.Apart("rack", "app=web")}, want: fits("a1")},
	})
}

func TestWhatCannotBeEvaluatedIsUnknown(t *testing.T) {
	all := st.Requests("cpu=4")
	polite := func(p *corev1.Pod) { p.Spec.PreemptionPolicy = new(corev1.PreemptNever) }
	checkRules(t, map[string]rule{
		"scheduler": {
			pod:  options{func(p *corev1.Pod) { p.Spec.SchedulerName = "batch" }},
			want: unknown("a1", "spec.schedulerName", `it is placed by the scheduler "batch"`),
		},
		"gate": {
			pod: options{all, func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}} }}, web: options{all},
			want: unknown("", "spec.schedulingGates", `it waits at the scheduling gate "quota"`),
		},
		"device": {
			pod:  options{func(p *corev1.Pod) { p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} }},
			want: unknown("a1", "spec.resourceClaims", `it needs devices through the resource claim "gpu"`),
		},
		"claim":                     {pod: options{st.Mounts("data")}, want: unknown("a1", "spec.volumes", "its claim default/data does not exist")},
		"preemption would not help": {pod: options{st.Requests("cpu=5"), priority(1)}, web: options{all}, want: lacks("3 lack cpu")},
		"never preempts":            {pod: options{all, priority(1), polite}, web: options{all}, want: lacks("3 lack cpu")},
	})
}

func TestHardSpreadWithOneZoneClosed(t *testing.T) {
	notC := st.NodeAffinity(zone, corev1.NodeSelectorOpNotIn, "c")
	const field, skew = "spec.topologySpreadConstraints[0]", "2 would break its spread over " + zone
	stuck := nowhere(placement.CauseSpread, field, skew+", 1 is cordoned")
	for name, c := range map[string]struct {
		pod, web options
		want     placement.Verdict
	}{
		"the closed zone still counts": {pod: options{st.Spread(zone)}, want: stuck},
		"taints honoured":              {pod: options{st.Spread(zone, honorTaints)}, want: fits("a1")},
		"affinity honoured":            {pod: options{st.Spread(zone), notC}, want: fits("a1")},
		"affinity ignored": {
			pod:  options{st.Spread(zone, ignoreAffinity), notC},
			want: nowhere(placement.CauseSpread, field, skew+", 1 does not match its node affinity"),
		},
		"minDomains": {
			pod:  options{st.Spread(zone, honorTaints, minThreeDomains)},
			want: nowhere(placement.CauseSpread, field+".minDomains", skew+", 1 is cordoned"),
		},
		"terminating peers": {pod: options{st.Spread(zone)}, web: options{st.Terminating}, want: fits("a1")},
		"another revision":  {pod: options{st.Labels("revision=2"), st.Spread(zone, byRevision)}, web: options{st.Labels("revision=1")}, want: fits("a1")},
		"the same revision": {pod: options{st.Labels("revision=1"), st.Spread(zone, byRevision)}, web: options{st.Labels("revision=1")}, want: stuck},
		"missing label": {
			pod:  options{st.Spread("rack")},
			want: nowhere(placement.CauseSpread, field+".topologyKey", "2 lack the label rack, 1 is cordoned"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := threeZones(st.Cordoned)
			b.Deployment("web", []string{"a1", "b1"}, c.web...)
			pod := b.Pod("p", "c1", append(options{st.Labels("app=web")}, c.pod...)...)
			assert.Equal(t, c.want, placement.New(b.Cluster).Fits(pod))
		})
	}
}
