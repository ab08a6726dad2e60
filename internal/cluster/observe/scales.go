package observe

import (
	"context"
	"maps"
	"path"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

const (
	// restPerScale spaces the readings out so that they cost the API server 20 requests a second at most.
	restPerScale = 50 * time.Millisecond
	// scalesTimeout bounds how long a slow API can hold up a decision. Owners that it leaves out keep their last size.
	scalesTimeout = 5 * time.Second
)

// renewScales keeps the cache's sizes of custom owners recent. Scale subresources cannot be watched, so it polls.
func (w *World) renewScales(ctx context.Context) {
	owners := len(w.scales.latest().value)
	// The only error is the end of ctx, which the caller sees.
	_, _ = w.scales.get(ctx, max(w.Interval, time.Duration(owners)*restPerScale))
}

func (w *World) readScales(ctx context.Context) (map[types.UID]snapshot.Scale, error) {
	ctx, cancel := context.WithTimeout(ctx, scalesTimeout)
	defer cancel()
	var owners []workload.Owner
	w.Cache.Read(func(c *snapshot.Cluster) { owners = eviction.CustomWorkloads(c) })

	last, scales := w.scales.latest().value, map[types.UID]snapshot.Scale{}
	resources := map[string]map[string]string{}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(8)
	for _, owner := range owners {
		if resources[owner.APIVersion] == nil {
			resources[owner.APIVersion] = w.scalableResources(ctx, owner.APIVersion)
		}
		resource := resources[owner.APIVersion][owner.Kind]
		if resource == "" {
			continue
		}
		group.Go(func() error {
			scale, known := w.readScale(ctx, owner, resource)
			if !known {
				scale, known = last[owner.UID]
			}
			mu.Lock()
			defer mu.Unlock()
			if known {
				scales[owner.UID] = scale
			}
			return nil
		})
	}
	_ = group.Wait() // No reading returns an error.
	if !maps.Equal(scales, last) {
		w.Cache.setScales(scales)
	}
	return scales, nil
}

// scalableResources maps the kinds of an API version that have a scale subresource to their resources. An API that
// does not answer has none, and its owners' pods are counted instead.
func (w *World) scalableResources(ctx context.Context, apiVersion string) map[string]string {
	byKind := map[string]string{}
	var list metav1.APIResourceList
	if w.Kube.Discovery().RESTClient().Get().AbsPath(apiPath(apiVersion)).Do(ctx).Into(&list) != nil {
		return byKind
	}
	names := map[string]bool{}
	for _, resource := range list.APIResources {
		names[resource.Name] = true
	}
	for _, resource := range list.APIResources {
		if resource.Namespaced && names[resource.Name+"/scale"] {
			byKind[resource.Kind] = resource.Name
		}
	}
	return byKind
}

func (w *World) readScale(ctx context.Context, owner workload.Owner, resource string) (scale snapshot.Scale, known bool) {
	var answer autoscalingv1.Scale
	err := w.Kube.Discovery().RESTClient().Get().AbsPath(apiPath(owner.APIVersion)).SetHeader("Accept", runtime.ContentTypeJSON).
		Namespace(owner.Namespace).Resource(resource).Name(owner.Name).SubResource("scale").Do(ctx).Into(&answer)
	switch {
	case err == nil:
		return snapshot.Scale{Replicas: int(answer.Spec.Replicas)}, true
	case apierrors.IsNotFound(err):
		return snapshot.Scale{}, true // An owner that has been deleted wants no pods.
	case apierrors.IsForbidden(err):
		return snapshot.Scale{Refusal: err.Error()}, true
	}
	return snapshot.Scale{}, false
}

func apiPath(apiVersion string) string {
	if schema.FromAPIVersionAndKind(apiVersion, "").Group == "" {
		return path.Join("/api", apiVersion)
	}
	return path.Join("/apis", apiVersion)
}

func (c *Cache) setScales(scales map[types.UID]snapshot.Scale) {
	c.clusterMu.Lock()
	defer c.clusterMu.Unlock()
	c.cluster.SetScales(scales)
}
