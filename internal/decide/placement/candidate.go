package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// candidate is a pod with its rules worked out against the simulation's present state.
type candidate struct {
	sim     *Sim
	pod     *corev1.Pod
	class   *class
	unknown *Verdict

	requests snapshot.Resources
	extended []corev1.ResourceName
	ports    []corev1.ContainerPort

	near      []*tally
	firstNear bool // no pod matches its affinity yet, but it does itself
	apart     []*tally
	repelled  []*tally
	spreads   []spread
}

func (s *Sim) newCandidate(pod *corev1.Pod) *candidate {
	c := &candidate{sim: s, pod: pod, requests: s.Requests(pod), ports: hostPorts(pod)}
	if len(c.requests.Other) > 0 {
		c.extended = slices.Sorted(maps.Keys(c.requests.Other))
	}
	ties, unsure := volumeTies(s.cluster, pod)
	c.class = s.classOf(pod, ties)
	c.unknown = cmp.Or(unpredictable(pod), unsure)
	c.prepareAffinity()
	c.prepareSpread()
	return c
}

// unpredictable returns an Unknown verdict if the pod's placement depends on something that is not simulated.
func unpredictable(pod *corev1.Pod) *Verdict {
	switch spec := &pod.Spec; {
	case spec.SchedulerName != "" && spec.SchedulerName != corev1.DefaultSchedulerName:
		return unknown("spec.schedulerName", "it is placed by the scheduler %q", spec.SchedulerName)
	case len(spec.SchedulingGates) > 0:
		return unknown("spec.schedulingGates", "it waits at the scheduling gate %q", spec.SchedulingGates[0].Name)
	case len(spec.ResourceClaims) > 0:
		return unknown("spec.resourceClaims", "it needs devices through the resource claim %q", spec.ResourceClaims[0].Name)
	}
	return nil
}

func unknown(field, format string, args ...any) *Verdict {
	return &Verdict{Outcome: Unknown, Field: field, Message: fmt.Sprintf(format, args...)}
}

// obstacle returns the first rule that keeps the pod off a node.
func (c *candidate) obstacle(n *node) obstacle {
	if o := c.class.obstacle(n); o != none {
		return o
	}
	if o := c.lacking(n.free); o != none {
		return o
	}
	if len(c.ports) > 0 && c.portTaken(n) {
		return portTaken
	}
	return c.peerObstacle(n)
}

func (c *candidate) peerObstacle(n *node) obstacle {
	if o := c.affinityObstacle(n); o != none {
		return o
	}
	return c.spreadObstacle(n)
}

// hasPeerOn reports whether a node has a pod that counts against this one.
func (c *candidate) hasPeerOn(n *node) bool {
	on := func(t *tally) bool { return t.byNode[n] > 0 }
	return slices.ContainsFunc(c.apart, on) || slices.ContainsFunc(c.repelled, on) ||
		slices.ContainsFunc(c.spreads, func(s spread) bool { return on(s.tally) })
}

// lacking returns the resource that the pod lacks. An overcommitted resource is no obstacle if the pod asks for none.
func (c *candidate) lacking(free snapshot.Resources) obstacle {
	switch want := &c.requests; {
	case want.MilliCPU > max(free.MilliCPU, 0):
		return lacksCPU
	case want.Memory > max(free.Memory, 0):
		return lacksMemory
	case want.Storage > max(free.Storage, 0):
		return lacksStorage
	case free.Pods < 1:
		return lacksPods
	}
	for i, name := range c.extended {
		if c.requests.Other[name] > free.Other[name] {
			return lacksExtended.at(i)
		}
	}
	return none
}

func (c *candidate) portTaken(n *node) bool {
	for _, r := range c.sim.load(n) {
		for _, taken := range hostPorts(r.pod) {
			if slices.ContainsFunc(c.ports, func(wanted corev1.ContainerPort) bool { return collide(wanted, taken) }) {
				return true
			}
		}
	}
	return false
}

// hostPorts leaves out the init containers that have ended by the time the pod runs.
func hostPorts(pod *corev1.Pod) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	collect := func(container *corev1.Container) {
		for _, port := range container.Ports {
			if port.HostPort > 0 {
				ports = append(ports, port)
			}
		}
	}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			collect(c)
		}
	}
	for i := range pod.Spec.Containers {
		collect(&pod.Spec.Containers[i])
	}
	return ports
}

func collide(a, b corev1.ContainerPort) bool {
	const anyAddress = "0.0.0.0"
	addressA, addressB := cmp.Or(a.HostIP, anyAddress), cmp.Or(b.HostIP, anyAddress)
	return a.HostPort == b.HostPort &&
		cmp.Or(a.Protocol, corev1.ProtocolTCP) == cmp.Or(b.Protocol, corev1.ProtocolTCP) &&
		(addressA == addressB || addressA == anyAddress || addressB == anyAddress)
}
