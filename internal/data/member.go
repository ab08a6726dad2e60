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
	// IP finds the node of an engine that does not name its nodes after their pods.
	IP string
	// Ready makes absence from the engine suspect, so that such a member never counts as empty.
	Ready bool
}

// MemberOf returns the member that a pod is.
func MemberOf(pod *corev1.Pod) Member {
	ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	return Member{Namespace: pod.Namespace, Pod: pod.Name, IP: pod.Status.PodIP, Ready: ready}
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
	ours, err := netip.ParseAddr(m.IP)
	if theirs, _ := netip.ParseAddr(node.IP); err == nil && ours == theirs {
		return 1
	}
	return 0
}

// Doubt says why the member's absence from nodes does not show that it is down, or returns "".
// The service may be another cluster, or name its nodes in a way that Find does not know.
func (m Move) Doubt(nodes []Node) string {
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
