package karpenter

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/tidegate/tidegate/lab/proc"
)

// Pool describes a NodePool with Karpenter's drift handling, consolidation and expiry off.
type Pool struct {
	Name string
	// Nodes is how many it begins with, and MaxSize how many Large ones its limits allow.
	Nodes, MaxSize int
	// Static makes it keep Nodes replicas, in zones of the cloud's choice.
	Static bool
}

const (
	classManifest = `{apiVersion: karpenter.kwok.sh/v1alpha1, kind: KWOKNodeClass, metadata: {name: default}, spec: {}}`

	poolManifest = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: %[1]q}
spec:
  %[2]s
  disruption:
    consolidateAfter: Never
    budgets: [{nodes: 10%%}, {nodes: "0", reasons: [Drifted]}]
  template:
    metadata: {labels: {pool: %[1]q}}
    spec: %[3]s`

	claimManifest = `
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: %[1]s-%04[2]d
  labels: {pool: %[1]q, karpenter.sh/nodepool: %[1]q, karpenter.kwok.sh/kwoknodeclass: default}
  annotations: {karpenter.sh/nodepool-hash: %[3]q, karpenter.sh/nodepool-hash-version: %[4]q}
  ownerReferences: [{apiVersion: karpenter.sh/v1, kind: NodePool, name: %[1]q, uid: %[5]q}]
spec: %[6]s`

	hashAnnotation = "karpenter.sh/nodepool-hash"
)

func claimSpec(zones ...string) string {
	return `{expireAfter: Never, nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}, requirements: [` +
		`{key: node.kubernetes.io/instance-type, operator: In, values: [` + Large + `]}, ` +
		`{key: topology.kubernetes.io/zone, operator: In, values: [` + strings.Join(zones, ", ") + `]}]}`
}

// AddPools creates the lab's pools and waits for their first nodes, which need no boot. Call it
// once, with the kubelets running.
func (k *Karpenter) AddPools(ctx context.Context, pools []Pool) error {
	if err := create(ctx, k.classes, classManifest); err != nil {
		return err
	}
	var nodes int
	for _, p := range pools {
		if err := k.addPool(ctx, p); err != nil {
			return err
		}
		nodes += p.Nodes
	}
	err := k.await(ctx, k.Claims, "the first nodes", func(claims []unstructured.Unstructured) bool {
		return len(claims) == nodes && all(claims, "Initialized")
	})
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"spec":{"nodeRegistrationDelay":"%.0fs"}}`, math.Ceil(k.config.Boot.Seconds()))
	if _, err := k.classes.Patch(ctx, "default", types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("set the nodes' boot time: %w", err)
	}
	return nil
}

func (k *Karpenter) addPool(ctx context.Context, p Pool) error {
	size := fmt.Sprintf(`limits: {cpu: "%d"}`, p.MaxSize*k.config.NodeCPU)
	if p.Static {
		size = fmt.Sprintf("replicas: %d\n  limits: {nodes: \"%d\"}", p.Nodes, p.MaxSize)
	}
	if err := create(ctx, k.Pools, fmt.Sprintf(poolManifest, p.Name, size, claimSpec(k.config.Zones...))); err != nil {
		return err
	}
	var made unstructured.Unstructured
	err := k.await(ctx, k.Pools, "the NodePool "+p.Name, func(pools []unstructured.Unstructured) bool {
		made = pools[slices.IndexFunc(pools, func(o unstructured.Unstructured) bool { return o.GetName() == p.Name })]
		return made.GetAnnotations()[hashAnnotation] != "" && all(pools, "Ready")
	})
	// With no pods to ask for them, a dynamic pool's first nodes must be claimed for it.
	for i := 0; err == nil && !p.Static && i < p.Nodes; i++ {
		hashes, spec := made.GetAnnotations(), claimSpec(k.config.Zones[i%len(k.config.Zones)])
		err = create(ctx, k.Claims, fmt.Sprintf(claimManifest, p.Name, i+1, hashes[hashAnnotation], hashes[hashAnnotation+"-version"], made.GetUID(), spec))
	}
	return err
}

// Drift gives the templates of these pools a new image label, and waits until Karpenter has marked
// their claims.
func (k *Karpenter) Drift(ctx context.Context, pools []Pool, image string) error {
	patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"labels":{"image":%q}}}}}`, image)
	for _, p := range pools {
		if _, err := k.Pools.Patch(ctx, p.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			return fmt.Errorf("change the template of nodepool/%s: %w", p.Name, err)
		}
	}
	return k.await(ctx, k.Claims, "the claims to drift", func(claims []unstructured.Unstructured) bool {
		return all(slices.DeleteFunc(claims, func(c unstructured.Unstructured) bool {
			labels := c.GetLabels()
			ours := slices.ContainsFunc(pools, func(p Pool) bool { return p.Name == labels["karpenter.sh/nodepool"] })
			return !ours || labels["image"] == image || c.GetDeletionTimestamp() != nil || !holds(c, "Launched")
		}), "Drifted")
	})
}

func create(ctx context.Context, kind dynamic.ResourceInterface, manifest string) error {
	var object unstructured.Unstructured
	err := yaml.Unmarshal([]byte(manifest), &object)
	if err == nil {
		_, err = kind.Create(ctx, &object, metav1.CreateOptions{})
	}
	if err != nil {
		return fmt.Errorf("create %s %s: %w", object.GetKind(), object.GetName(), err)
	}
	return nil
}

func (k *Karpenter) await(ctx context.Context, kind dynamic.ResourceInterface, what string, met func([]unstructured.Unstructured) bool) error {
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 5*time.Minute, true, func(ctx context.Context) (bool, error) {
		if !k.process.Running() {
			return false, fmt.Errorf("the controller has ended:\n%s", proc.Tail(k.config.log(), 15))
		}
		list, err := kind.List(ctx, metav1.ListOptions{})
		return err == nil && met(list.Items), err
	})
	if err != nil {
		return fmt.Errorf("wait for %s: %w", what, err)
	}
	return nil
}

func all(objects []unstructured.Unstructured, condition string) bool {
	return !slices.ContainsFunc(objects, func(o unstructured.Unstructured) bool { return !holds(o, condition) })
}

func holds(object unstructured.Unstructured, condition string) bool {
	var typed struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed)
	return err == nil && meta.IsStatusConditionTrue(typed.Status.Conditions, condition)
}
