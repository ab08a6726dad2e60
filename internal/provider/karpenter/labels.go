package karpenter

import (
	"slices"
	"strings"
)

// staleLabels returns the keys of the labels that a claim has from an earlier template, and that no new claim could get.
func (np *nodePool) staleLabels(c *nodeClaim) []string {
	wanted := np.requirements()
	var stale []string
	for key, value := range c.Labels {
		if np.cloudSets(key) || reserved(key) {
			continue
		}
		if len(wanted.on(key)) == 0 || !wanted.allow(key, &value) {
			stale = append(stale, key)
		}
	}
	slices.Sort(stale)
	return stale
}

// reserved reports whether a label is in a domain of Kubernetes or Karpenter, whose components may set it without a template.
func reserved(key string) bool {
	domain, _, hasDomain := strings.Cut(key, "/")
	if !hasDomain || domain == "node-role.kubernetes.io" || domain == "node-restriction.kubernetes.io" {
		return false
	}
	return renamed[key] != "" || strings.HasSuffix(domain, "kubernetes.io") || strings.HasSuffix(domain, "k8s.io") || strings.HasPrefix(domain, "karpenter.")
}
