// Command karpenter is the real Karpenter on its kwok cloud, as the lab runs it. It is a module of
// its own so that tidegate does not depend on Karpenter.
//
// The pinned tool, sigs.k8s.io/karpenter/kwok, cannot be run as it is: its metrics and health
// servers bind every interface, and no flag turns them off. This program starts the same controllers
// and listens on nothing.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	kwokapis "sigs.k8s.io/karpenter/kwok/apis"
	"sigs.k8s.io/karpenter/pkg/apis"
	"sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/operator"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	// The operator makes its manager through this variable.
	ctrl.NewManager = func(config *rest.Config, options manager.Options) (manager.Manager, error) {
		const off = "0"
		options.Metrics.BindAddress, options.HealthProbeBindAddress = off, off
		if err := installCRDs(config); err != nil {
			return nil, fmt.Errorf("install the CRDs: %w", err)
		}
		return manager.New(config, options)
	}
	ctx, op := operator.NewOperator()
	kube := op.GetClient()
	provider, err := newCloud(ctx, kube, os.Getenv("LAB_CAPACITY_URL"))
	if err != nil {
		return err
	}
	cluster := state.NewCluster(op.Clock, kube, provider)
	all := controllers.NewControllers(ctx, op.Manager, op.Clock, kube, op.EventRecorder, provider, provider, cluster, op.InstanceTypeStore)
	op.WithControllers(ctx, all...).Start(ctx)
	return nil
}

// installCRDs returns once discovery, on which the operator relies, lists them all.
func installCRDs(config *rest.Config) error {
	scheme := runtime.NewScheme()
	if err := apiextensionsv1.AddToScheme(scheme); err != nil {
		return err
	}
	kube, err := client.New(config, client.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	served, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	crds := slices.Concat(apis.CRDs, kwokapis.CRDs)
	for _, crd := range crds {
		if err := kube.Create(ctx, crd.DeepCopy()); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) {
		_, lists, _ := served.ServerGroupsAndResources() // A group that is not ready is left out.
		found := map[string]bool{}
		for _, list := range lists {
			for _, resource := range list.APIResources {
				found[resource.Kind] = true
			}
		}
		return !slices.ContainsFunc(crds, func(crd *apiextensionsv1.CustomResourceDefinition) bool { return !found[crd.Spec.Names.Kind] }), nil
	})
}
