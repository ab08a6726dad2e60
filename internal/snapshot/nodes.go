package snapshot

import (
	"cmp"
	"iter"
	"maps"

	corev1 "k8s.io/api/core/v1"
)

func (c *Cluster) setNode(node *corev1.Node, present bool) {
	old, existed := swap(c.nodes, node.Name, node, present)
	c.nodeNames = c.nodeNames.with(node.Name, present)
	// Most updates are heartbeats, which leave the labels alone.
	relabel := !existed || !present || !maps.Equal(old.Labels, node.Labels)
	if existed {
		c.indexNode(old, relabel, false)
	}
	if present {
		c.indexNode(node, relabel, true)
	}
}

func (c *Cluster) indexNode(node *corev1.Node, relabel, present bool) {
	if node.Spec.ProviderID != "" {
		c.nodesByID.set(node.Spec.ProviderID, node, present)
	}
	if !relabel {
		return
	}
	for key, value := range node.Labels {
		values := c.nodesByLabel[key]
		if values == nil {
			values = map[string]sortedNames{}
		}
		names := values[value].with(node.Name, present)
		swap(values, value, names, len(names) > 0)
		swap(c.nodesByLabel, key, values, len(values) > 0)
	}
}

// Node returns the node of that name.
func (c *Cluster) Node(name string) *corev1.Node { return c.nodes[name] }

// Nodes returns every node.
func (c *Cluster) Nodes() []*corev1.Node {
	nodes := make([]*corev1.Node, c.NodeCount())
	for i := range nodes {
		nodes[i] = c.NodeAt(i)
	}
	return nodes
}

// NodeCount returns the number of nodes.
func (c *Cluster) NodeCount() int { return len(c.nodeNames) }

// NodeAt returns Nodes()[i] without the cost of the slice.
func (c *Cluster) NodeAt(i int) *corev1.Node { return c.nodes[c.nodeNames[i]] }

// NodeByProviderID returns the node of a cloud instance: the newest, if the instance has registered under two names.
func (c *Cluster) NodeByProviderID(id string) *corev1.Node {
	var newest *corev1.Node
	for node := range c.nodesByID[id] {
		if newest == nil || cmp.Or(node.CreationTimestamp.Compare(newest.CreationTimestamp.Time), cmp.Compare(newest.Name, node.Name)) > 0 {
			newest = node
		}
	}
	return newest
}

// NodeLabelValues yields the values that a label has on any node, in no particular order.
func (c *Cluster) NodeLabelValues(key string) iter.Seq[string] { return maps.Keys(c.nodesByLabel[key]) }

// NodesLabelled yields the nodes that have a label, by name.
func (c *Cluster) NodesLabelled(key, value string) iter.Seq[*corev1.Node] {
	return func(yield func(*corev1.Node) bool) {
		for _, name := range c.nodesByLabel[key][value] {
			if !yield(c.nodes[name]) {
				return
			}
		}
	}
}

// Zone returns a node's availability zone, or "" if it has none.
func Zone(node *corev1.Node) string {
	return cmp.Or(node.Labels[corev1.LabelTopologyZone], node.Labels[corev1.LabelFailureDomainBetaZone])
}

// NodeReady reports whether a node's Ready condition is true.
func NodeReady(node *corev1.Node) bool {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}
