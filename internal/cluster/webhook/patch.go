package webhook

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/decide/steer"
)

// patch is a JSON Patch.
type patch []operation

type operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
}

// add sets a field, whether or not it has a value.
func add[T any](p patch, path string, value T) patch {
	raw, _ := json.Marshal(value) // API types always encode.
	return append(p, operation{Op: "add", Path: path, Value: raw})
}

// difference returns the patch that steers a pod. It replaces as little as it can, because a newer API server's pod may
// have fields that decoding dropped.
func difference(pod, steered *corev1.Pod) patch {
	var p patch
	if len(pod.Annotations) == 0 {
		p = add(p, "/metadata/annotations", steered.Annotations)
	} else {
		p = add(p, "/metadata/annotations/"+strings.ReplaceAll(steer.Annotation, "/", "~1"), steered.Annotations[steer.Annotation])
	}
	switch affinity := steered.Spec.Affinity; {
	case pod.Spec.Affinity == nil:
		p = add(p, "/spec/affinity", affinity)
	case pod.Spec.Affinity.NodeAffinity == nil:
		p = add(p, "/spec/affinity/nodeAffinity", affinity.NodeAffinity)
	default:
		p = add(p, "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution",
			affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	for i, now := range steered.Spec.TopologySpreadConstraints {
		was, path := pod.Spec.TopologySpreadConstraints[i], "/spec/topologySpreadConstraints/"+strconv.Itoa(i)
		if !reflect.DeepEqual(was.MinDomains, now.MinDomains) {
			p = add(p, path+"/minDomains", now.MinDomains)
		}
		if !reflect.DeepEqual(was.NodeAffinityPolicy, now.NodeAffinityPolicy) {
			p = add(p, path+"/nodeAffinityPolicy", now.NodeAffinityPolicy)
		}
	}
	return p
}
