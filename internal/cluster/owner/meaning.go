package owner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tidegate/tidegate/internal/api/ledger"
)

var definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// checkMeaning refuses a set whose owner's scale subresource may count something other than the set's replicas.
// Prometheus's counts shards, so lowering it deletes a whole StatefulSet.
func (c Client) checkMeaning(ctx context.Context, set ledger.Set, candidates []candidate) error {
	o := set.Owner
	if kind := kindOf(o.APIVersion, o.Kind).GroupKind(); o.Name == "" || kind == solrCloud || kind == elasticsearch {
		return nil
	}
	doubt, err := c.doubtFromDefinition(ctx, o)
	if err != nil {
		return err
	}
	if doubt == "" {
		doubt = doubtFromSizes(set, candidates)
	}
	if doubt == "" {
		return nil
	}
	return Refusal(fmt.Sprintf("StatefulSet %s belongs to %s %s, whose scale subresource %s; change the size there", set.StatefulSet, o.Kind, o.Name, doubt))
}

// doubtFromDefinition looks at the field that the scale subresource sets.
func (c Client) doubtFromDefinition(ctx context.Context, o ledger.Owner) (string, error) {
	kind := kindOf(o.APIVersion, o.Kind)
	definition, err := c.Dynamic.Resource(definitions).Get(ctx, o.Resource+"."+kind.Group, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil // An aggregated API has no definition.
	}
	if err != nil {
		return "", fmt.Errorf("read the definition of %s: %w", o.Kind, err)
	}
	// The API server has validated the definition, so a field can only be absent.
	versions, _, _ := unstructured.NestedSlice(definition.Object, "spec", "versions")
	for _, item := range versions {
		version, _ := item.(map[string]any)
		path, _, _ := unstructured.NestedString(version, "subresources", "scale", "specReplicasPath")
		if version["name"] == kind.Version && countsSomethingElse(version, path) {
			return "sets " + strings.TrimPrefix(path, ".") + " and not the set's replicas", nil
		}
	}
	return "", nil
}

// countsSomethingElse reports whether a field is named for shards, or stands beside one that is named replicas.
func countsSomethingElse(version map[string]any, path string) bool {
	steps := strings.Split(strings.TrimPrefix(path, "."), ".")
	field := strings.ToLower(steps[len(steps)-1])
	if strings.Contains(field, "replicas") || field == "" {
		return false
	}
	sibling := []string{"schema", "openAPIV3Schema"}
	for _, step := range slices.Concat(steps[:len(steps)-1], []string{"replicas"}) {
		sibling = append(sibling, "properties", step)
	}
	_, besideReplicas, _ := unstructured.NestedFieldNoCopy(version, sibling...)
	return besideReplicas || strings.Contains(field, "shard") || strings.Contains(field, "partition")
}

// doubtFromSizes compares the owner's size with those of its StatefulSets.
func doubtFromSizes(set ledger.Set, candidates []candidate) string {
	for _, one := range candidates {
		sameOwner := one.owner.Kind == set.Owner.Kind && one.owner.Name == set.Owner.Name
		switch {
		case one.name == set.StatefulSet && one.replicas != set.From:
			return fmt.Sprintf("says %d while the set has %d replicas, so it counts something else or the operator is still at work", set.From, one.replicas)
		case one.name != set.StatefulSet && sameOwner && one.replicas == set.From:
			return "may apply to its StatefulSet " + one.name + " as well, or instead"
		}
	}
	return ""
}
