package karpenter

import (
	"slices"

	"github.com/tidegate/tidegate/internal/api/pool"
)

// source names a template by the hash that Karpenter puts on a NodePool and on its claims.
func source(annotations map[string]string, image string) pool.Source {
	if annotations[hashAnnotation] == "" {
		return pool.Source{Image: image}
	}
	return pool.Source{Template: "NodePool hash " + annotations[hashAnnotation], Image: image}
}

// sources returns what a pool would launch from now. Its NodeClass chooses the image, which only the machines that
// have not drifted show.
func sources(np *nodePool, machines []pool.Machine) []pool.Source {
	template := source(np.Annotations, "")
	var all []pool.Source
	for _, m := range machines {
		current := m.Drift == "" && m.Source.Template == template.Template && m.Source.Image != ""
		if current && !slices.Contains(all, m.Source) {
			all = append(all, m.Source)
		}
	}
	if len(all) == 0 && template.Template != "" {
		return []pool.Source{template}
	}
	return all
}
