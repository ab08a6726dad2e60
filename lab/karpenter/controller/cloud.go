package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"
)

// cloud is kwok's cloud, made to choose a machine as Karpenter's AWS provider does. By itself kwok
// takes the cheapest type that a claim names whether or not its requests fit, reports those requests
// as the machine's capacity, and never runs short.
type cloud struct {
	cloudprovider.CloudProvider
	types cloudprovider.InstanceTypes
	// capacityURL is where the lab says whether a zone can launch.
	capacityURL string
}

func newCloud(ctx context.Context, kube client.Client, capacityURL string) (*cloud, error) {
	types, err := kwok.ConstructInstanceTypes(ctx)
	if err != nil {
		return nil, fmt.Errorf("load the instance types: %w", err)
	}
	for _, t := range types {
		t.Overhead = &cloudprovider.InstanceTypeOverhead{} // The lab's other nodes reserve nothing either.
	}
	return &cloud{kwok.NewCloudProvider(ctx, registrar{kube}, types), types, capacityURL}, nil
}

// Create launches the cheapest machine that meets a claim's requirements and holds its requests.
func (c *cloud) Create(ctx context.Context, claim *v1.NodeClaim) (*v1.NodeClaim, error) {
	wanted := scheduling.NewNodeSelectorRequirementsWithMinValues(claim.Spec.Requirements...)
	failure := error(cloudprovider.NewInsufficientCapacityError(errors.New("no instance type meets the requirements and holds the requests")))
	for _, t := range slices.Clone(c.types).OrderByPrice(wanted) {
		if wanted.Intersects(t.Requirements) != nil || !resources.Fits(claim.Spec.Resources.Requests, t.Allocatable()) {
			continue
		}
		var zones []string
		for _, offering := range t.Offerings.Compatible(wanted) {
			if err := c.ask(ctx, offering.Zone(), t.Name); err != nil {
				failure = err
			} else {
				zones = append(zones, offering.Zone())
			}
		}
		if len(zones) > 0 {
			wanted.Add(
				scheduling.NewRequirement(corev1.LabelInstanceTypeStable, corev1.NodeSelectorOpIn, t.Name),
				scheduling.NewRequirement(corev1.LabelTopologyZone, corev1.NodeSelectorOpIn, zones...),
			)
			chosen := claim.DeepCopy()
			chosen.Spec.Requirements, chosen.Spec.Resources.Requests = wanted.NodeSelectorRequirements(), t.Capacity.DeepCopy()
			return c.CloudProvider.Create(ctx, chosen)
		}
	}
	return nil, failure
}

// ask returns the lab's reason why a launch fails, if it has one. Karpenter deletes a claim that
// lacks capacity, and keeps trying after any other error.
func (c *cloud) ask(ctx context.Context, zone, instanceType string) error {
	query := url.Values{"zone": {zone}, "type": {instanceType}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.capacityURL+"?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	words, err := io.ReadAll(response.Body)
	switch {
	case err != nil || response.StatusCode == http.StatusOK:
		return err
	case response.StatusCode == http.StatusInsufficientStorage:
		return cloudprovider.NewInsufficientCapacityError(errors.New(string(words)))
	}
	return errors.New(string(words))
}

// registrar is the client with which kwok creates a Node once its boot time has passed.
type registrar struct{ client.Client }

// Create registers a Node as its kubelet would, unless the machine was terminated as it booted.
func (r registrar) Create(ctx context.Context, node client.Object, options ...client.CreateOption) error {
	var claim v1.NodeClaim
	err := r.Get(ctx, client.ObjectKey{Name: node.GetLabels()[corev1.LabelHostname]}, &claim)
	if err != nil || claim.DeletionTimestamp != nil {
		return client.IgnoreNotFound(err)
	}
	metav1.SetMetaDataAnnotation(&node.(*corev1.Node).ObjectMeta, "volumes.kubernetes.io/controller-managed-attach-detach", "true")
	return r.Client.Create(ctx, node, options...)
}
