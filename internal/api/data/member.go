package data

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Member is a pod of a StatefulSet. One whose pod does not exist has only a namespace and a name.
type Member struct {
	Namespace string
	Pod       string
	// IP identifies the member to an engine that does not name nodes after pods, and rules out another pod of the same name.
	IP string
	// Subdomain is its headless service.
	Subdomain string
	// Ready is the pod's readiness. A ready pod that the engine does not list never counts as empty.
	Ready bool
}

// MemberOf returns the member that a pod is.
func MemberOf(pod *corev1.Pod) Member {
	ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	return Member{Namespace: pod.Namespace, Pod: pod.Name, IP: pod.Status.PodIP, Subdomain: pod.Spec.Subdomain, Ready: ready}
}

// Node is how an engine knows one of its nodes.
type Node struct {
	// ID is the engine's own key.
	ID string
	// Name is a pod's name, a host name or anything else.
	Name string
	// IP is its address, if the engine tells.
	IP string
}

// Find returns the member's node, or the zero Node if it has none. It never guesses between two.
func (m Member) Find(nodes []Node) (Node, error) {
	var best []Node
	top := 1
	for _, node := range nodes {
		switch likeness := m.likeness(node); {
		case likeness > top:
			best, top = []Node{node}, likeness
		case likeness == top:
			best = append(best, node)
		}
	}
	switch len(best) {
	case 0:
		return Node{}, nil
	case 1:
		return best[0], nil
	}
	return Node{}, fmt.Errorf("%w: %d of its nodes could be pod %s", ErrMisconfigured, len(best), m.Pod)
}

// likeness ranks the evidence that node is the member; 0 is none.
func (m Member) likeness(node Node) int {
	if m.elsewhere(node) {
		return 0
	}
	if m.sharesAddress(node) {
		return max(1, m.nameLikeness(node))
	}
	return m.nameLikeness(node)
}

func (m Member) nameLikeness(node Node) int {
	name := strings.ToLower(node.Name)
	domain, named := strings.CutPrefix(name+".", m.Pod+".")
	switch {
	case named && (domain == "" || strings.Contains("."+domain, "."+m.Namespace+".")):
		return 3
	// Behind an Ingress, the Solr operator names a node NAMESPACE-POD.DOMAIN.
	case strings.HasPrefix(name+".", m.Namespace+"-"+m.Pod+"."):
		return 3
	case named:
		return 2
	}
	return 0
}

// elsewhere reports whether a node is certainly another pod, whatever it is called.
func (m Member) elsewhere(node Node) bool {
	// A dual-stack pod has an address of the other family too, which we do not know.
	if ours, theirs := address(m.IP), address(node.IP); ours.IsValid() && ours.BitLen() == theirs.BitLen() {
		return ours != theirs
	}
	labels := strings.Split(strings.ToLower(node.Name), ".")
	if svc := slices.Index(labels, "svc"); svc > 1 {
		return labels[svc-1] != m.Namespace
	}
	return len(labels) == 3 && labels[1] == m.Subdomain && labels[2] != m.Namespace
}

func (m Member) sharesAddress(node Node) bool {
	return address(m.IP).IsValid() && address(m.IP) == address(node.IP)
}

// address returns the zero Addr for anything but an IP address.
func address(ip string) netip.Addr {
	parsed, _ := netip.ParseAddr(ip)
	return parsed.Unmap().WithZone("")
}

// impersonated reports whether the only nodes that have the member's name are other pods.
func (m Member) impersonated(nodes []Node) bool {
	return slices.ContainsFunc(nodes, func(node Node) bool { return m.nameLikeness(node) > 0 && m.elsewhere(node) }) &&
		!slices.ContainsFunc(nodes, func(node Node) bool { return m.likeness(node) > 0 })
}

// Doubt returns why the engine's list of nodes cannot be trusted for this member, or "". The list is trusted if it has
// the member, or if the member is down and it has a survivor. Otherwise the service may be another cluster.
func (m Move) Doubt(nodes []Node) string {
	node, _ := m.Member.Find(nodes)
	if m.Member.sharesAddress(node) {
		return ""
	}
	// A member that is down has no address to compare, so check the survivors too.
	for _, member := range append([]Member{m.Member}, m.Survivors...) {
		if member.impersonated(nodes) {
			return fmt.Sprintf("the node that is named after pod %s has another address or namespace, so the service may be another cluster", member.Pod)
		}
	}
	if node.ID != "" {
		return ""
	}
	if m.Member.Ready {
		return fmt.Sprintf("pod %s is ready but is not a node of the service", m.Member.Pod)
	}
	for _, survivor := range m.Survivors {
		if node, _ := survivor.Find(nodes); node.ID != "" {
			return ""
		}
	}
	return fmt.Sprintf("neither pod %s nor any member that stays is a node of the service", m.Member.Pod)
}
