// Package owner finds the object that decides a StatefulSet's size, and reads and changes that size.
// It is the set itself, or else its operator's resource, since an operator would undo a change to the set.
package owner

import (
	"context"
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/decide/statefulsets"
)

// Client works on the sets of one namespace.
type Client struct {
	Kube      kubernetes.Interface
	Dynamic   dynamic.Interface
	Namespace string
}

// itself stands in for the owner of a set that has none.
func itself(set ledger.Set) ledger.Owner {
	return ledger.Owner{APIVersion: "apps/v1", Kind: "StatefulSet", Resource: "statefulsets", Name: set.StatefulSet}
}

func sizer(set ledger.Set) ledger.Owner {
	if set.Owner.Name == "" {
		return itself(set)
	}
	return set.Owner
}

func (c Client) resource(o ledger.Owner) dynamic.ResourceInterface {
	return c.Dynamic.Resource(kindOf(o.APIVersion, o.Kind).GroupVersion().WithResource(o.Resource)).Namespace(c.Namespace)
}

func kindOf(apiVersion, kind string) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(apiVersion, kind)
}

// Read asks the API server for the size of each set, and for any autoscaler that sets it too.
func (c Client) Read(ctx context.Context, sets []ledger.Set) ([]statefulsets.Reading, error) {
	autoscalers, err := c.Kube.AutoscalingV2().HorizontalPodAutoscalers(c.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the HorizontalPodAutoscalers of namespace %s: %w", c.Namespace, err)
	}
	readings := make([]statefulsets.Reading, len(sets))
	for i, set := range sets {
		o := sizer(set)
		readings[i], err = c.read(ctx, o)
		if apierrors.IsNotFound(err) {
			readings[i] = statefulsets.Reading{Missing: true}
		} else if err != nil {
			return nil, fmt.Errorf("read the size of %s %s/%s: %w", o.Kind, c.Namespace, o.Name, err)
		}
		if found := slices.IndexFunc(autoscalers.Items, func(hpa autoscalingv2.HorizontalPodAutoscaler) bool {
			return aims(hpa.Spec.ScaleTargetRef, o) || aims(hpa.Spec.ScaleTargetRef, itself(set))
		}); found >= 0 {
			readings[i].Autoscaler = autoscalers.Items[found].Name
		}
	}
	return readings, nil
}

func aims(ref autoscalingv2.CrossVersionObjectReference, o ledger.Owner) bool {
	return ref.Name == o.Name && kindOf(ref.APIVersion, ref.Kind).GroupKind() == kindOf(o.APIVersion, o.Kind).GroupKind()
}

func (c Client) read(ctx context.Context, o ledger.Owner) (statefulsets.Reading, error) {
	if o.NodeSet != "" {
		return c.readNodeSet(ctx, o)
	}
	scale, err := c.resource(o).Get(ctx, o.Name, metav1.GetOptions{}, "scale")
	if err != nil {
		return statefulsets.Reading{}, err
	}
	size, _, err := unstructured.NestedInt64(scale.Object, "spec", "replicas") // 0 is left out.
	return statefulsets.Reading{Size: int(size), Version: scale.GetResourceVersion()}, err
}

// Write sets a size. It fails with a conflict if the object has changed since the reading.
func (c Client) Write(ctx context.Context, set ledger.Set, reading statefulsets.Reading, size int) (err error) {
	o, options := sizer(set), metav1.PatchOptions{FieldManager: "tidegate"}
	if reading.Field == "" {
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"replicas":%d}}`, reading.Version, size)
		_, err = c.resource(o).Patch(ctx, o.Name, types.MergePatchType, patch, options, "scale")
	} else {
		patch := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/resourceVersion","value":%q},{"op":"add","path":%q,"value":%d}]`, reading.Version, reading.Field, size)
		_, err = c.resource(o).Patch(ctx, o.Name, types.JSONPatchType, patch, options)
	}
	if err != nil {
		return fmt.Errorf("resize %s %s/%s to %d: %w", o.Kind, c.Namespace, o.Name, size, err)
	}
	return nil
}
