package events

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// nodeObject names a node as a pause does.
func nodeObject(name string) string { return "node/" + name }

// namespaceOf returns the namespace in a pause's name for an object, or "" if it has none.
func namespaceOf(object string) string {
	if parts := strings.Split(object, "/"); len(parts) == 3 {
		return parts[1]
	}
	return ""
}

// addOwnerNotices adds a notice for each namespaced object that a pause names. Its owners may see no other namespace.
func addOwnerNotices(all map[subject]notice, rollout string, p status.Pause) {
	for _, object := range p.Objects {
		namespace := namespaceOf(object)
		if namespace == "" {
			continue
		}
		message := "Rollout " + rollout + " is paused"
		if p.Node != "" {
			message += " on the node " + p.Node
		}
		elsewhere := func(other string) bool { return namespaceOf(other) != "" && namespaceOf(other) != namespace }
		if slices.ContainsFunc(p.Objects, elsewhere) {
			message += " because of this, among others; the cluster's operators can see why" // The cause names other teams' objects.
		} else {
			message += ": " + text.Clip(p.Message, 400) + ownersRemedy(p)
		}
		all[subject{object, rollout}] = notice{corev1.EventTypeWarning, string(p.Reason), text.Terminal(message)}
	}
}

// ownersRemedy returns the first remedy that needs no access to tidegate, as a sentence to append.
func ownersRemedy(p status.Pause) string {
	for _, remedy := range p.Remedies {
		if remedy.Signal == "" {
			return fmt.Sprintf(". To end this, %s", text.Clip(remedy.Text, 300))
		}
	}
	return ". It waits for a decision by the cluster's operators"
}

// find returns a reference to the object that a pause names, or false if the cluster does not have it.
func find(c *snapshot.Cluster, object string) (corev1.ObjectReference, bool) {
	kind, name, _ := strings.Cut(object, "/")
	if kind == "node" {
		return refer("v1", "Node", c.Node(name))
	}
	namespace, name, _ := strings.Cut(name, "/")
	switch kind {
	case "pod":
		return refer("v1", "Pod", c.Pod(namespace, name))
	case "persistentvolumeclaim":
		return refer("v1", "PersistentVolumeClaim", c.Claim(namespace, name))
	case "poddisruptionbudget":
		return refer("policy/v1", "PodDisruptionBudget", c.PDB(namespace, name))
	case "deployment":
		return refer("apps/v1", "Deployment", c.Deployment(namespace, name))
	case "statefulset":
		return refer("apps/v1", "StatefulSet", c.StatefulSet(namespace, name))
	}
	// Any other owner is known through its pods.
	for pod := range c.OnePodPerController {
		if owner := c.TopOwner(pod); pod.Namespace == namespace && owner.Name == name && strings.EqualFold(owner.Kind, kind) {
			return corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: namespace, Name: name, UID: owner.UID}, true
		}
	}
	return corev1.ObjectReference{}, false
}

func refer[T any, P interface {
	*T
	metav1.Object
}](apiVersion, kind string, object P) (corev1.ObjectReference, bool) {
	if object == nil {
		return corev1.ObjectReference{}, false
	}
	return corev1.ObjectReference{APIVersion: apiVersion, Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID()}, true
}
