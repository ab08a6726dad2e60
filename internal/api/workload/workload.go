// Package workload names the owners of pods.
package workload

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// Owner is the top owner of pods that are meant to keep running: a Deployment, and not its ReplicaSets. It is
// recorded in workflow histories.
type Owner struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
	// Counted is how many pods a custom owner had before the drain. It stands in for the size of one that has no
	// scale subresource.
	Counted int `json:"ready"`
}

func (w Owner) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// Object names the workload in a blocker's objects.
func (w Owner) Object() string { return strings.ToLower(w.Kind) + "/" + w.Namespace + "/" + w.Name }
