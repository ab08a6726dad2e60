package test_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"

	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/owner"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

const definition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: %[1]s.%[2]s
spec:
  group: %[2]s
  scope: Namespaced
  names: {plural: %[1]s, kind: %[3]s}
  versions:
  - {name: v1, served: true, storage: true, subresources: {%[4]s},
     schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// operator stands in for one: it keeps StatefulSets at the sizes that one resource, named main, asks for.
type operator struct {
	c   *cluster
	api dynamic.ResourceInterface
	// busy keeps it from passing a size on, as when data has yet to move.
	busy atomic.Bool
}

// runOperator defines a kind, with a scale subresource on the field size unless that is "".
func (c *cluster) runOperator(resource, kind, size, mainSpec string, sizes func(spec map[string]any) map[string]int64) *operator {
	c.t.Helper()
	plural, group, _ := strings.Cut(resource, ".")
	scale := ""
	if size != "" {
		scale = "scale: {specReplicasPath: .spec." + size + ", statusReplicasPath: .status.replicas}"
	}
	c.Pipe(fmt.Sprintf(definition, plural, group, kind, scale), "kubectl", "create", "--validate=false", "-f", "-").OK()
	o := &operator{c: c, api: dynamic.NewForConfigOrDie(c.RESTConfig()).Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural}).Namespace("default")}
	main := &unstructured.Unstructured{}
	require.NoError(c.t, main.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": "%s/v1", "kind": %q, "metadata": {"name": "main"}, "spec": %s}`, group, kind, mainSpec)))
	c.Eventually(func(t *assert.CollectT) {
		_, err := o.api.Create(c.t.Context(), main, metav1.CreateOptions{})
		assert.NoError(t, err)
	})
	main = o.main()
	for name, size := range sizes(main.Object["spec"].(map[string]any)) {
		set := workload.StatefulSet(name, int32(size), workload.Parallel())
		set.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(main, main.GroupVersionKind())}
		c.Deploy(set)
	}

	var running sync.WaitGroup
	c.t.Cleanup(running.Wait)
	running.Go(func() {
		wait.UntilWithContext(c.t.Context(), func(ctx context.Context) {
			now, err := o.api.Get(ctx, "main", metav1.GetOptions{})
			if err != nil || o.busy.Load() || now.GetGeneration() == main.GetGeneration() {
				return
			}
			for name, size := range sizes(now.Object["spec"].(map[string]any)) {
				patch := fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, size)
				if _, err := c.Kube.AppsV1().StatefulSets("default").Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
					return
				}
			}
			main = now
		}, 200*time.Millisecond)
	})
	return o
}

func (o *operator) main() *unstructured.Unstructured {
	o.c.t.Helper()
	main, err := o.api.Get(o.c.Context(), "main", metav1.GetOptions{})
	require.NoError(o.c.t, err)
	return main
}

func sizeIn(field, set string) func(map[string]any) map[string]int64 {
	return func(spec map[string]any) map[string]int64 { return map[string]int64{set: spec[field].(int64)} }
}

func nodeSetSizes(spec map[string]any) map[string]int64 {
	sizes := map[string]int64{}
	for _, nodeSet := range spec["nodeSets"].([]any) {
		fields := nodeSet.(map[string]any)
		sizes["main-es-"+fields["name"].(string)] = fields["count"].(int64)
	}
	return sizes
}

func TestAnOperatorsSetIsSteppedThroughItsOwner(t *testing.T) {
	c := newCluster(t, labtest.Options{})
	solr := c.runOperator("solrclouds.solr.apache.org", "SolrCloud", "replicas", `{"replicas": 3}`, sizeIn("replicas", "main-solrcloud"))
	eck := c.runOperator("elasticsearches.elasticsearch.k8s.elastic.co", "Elasticsearch", "",
		`{"nodeSets": [{"name": "hot", "count": 2}, {"name": "hot-v2", "count": 0}]}`, nodeSetSizes)
	queue := c.runOperator("queues.example.com", "Queue", "brokers", `{"brokers": 1}`, sizeIn("brokers", "broker"))
	c.runOperator("vaults.example.com", "Vault", "", `{"size": 1}`, sizeIn("size", "vault"))

	for name, cause := range map[string]string{
		"vault":                  "StatefulSet vault belongs to Vault main, which has no scale subresource",
		"elasticsearch/main/hto": `did you mean "elasticsearch/main/hot"?`,
		"queue/mian":             `did you mean "queue/main"?`,
	} {
		_, err := c.scale("bad", "sets: [{name: %s, replicas: 0}]", name).result()
		assert.ErrorContains(t, err, cause)
	}

	solr.busy.Store(true)
	shrink := c.scale("solr", "sets: [{name: solrcloud/main, replicas: 1}]\npauseAfter: 1s")
	rename := c.scale("eck", "sets: [{name: main-es-hot, replicas: 0}, {name: elasticsearch/main/hot-v2, replicas: 2}]\nbudget: {maxSurge: 1}")
	grow := c.scale("queue", "sets: [{name: queues.example.com/main, replicas: 2}]")
	assert.Equal(t, "SolrCloud main asks for 2 members, and its operator keeps StatefulSet default/main-solrcloud at 3, as it does until a member's data has moved",
		shrink.paused(status.DataMigrationStalled).Message)
	solr.busy.Store(false)

	for _, r := range []*rollout{shrink, rename, grow} {
		r.ends(status.Completed)
	}
	assert.Equal(t, []int64{3, 5, 2}, []int64{solr.main().GetGeneration(), eck.main().GetGeneration(), queue.main().GetGeneration()}, "one write for each step")
	for set, size := range map[string]int{"main-solrcloud": 1, "main-es-hot": 0, "main-es-hot-v2": 2, "broker": 2} {
		assert.Len(t, c.Pods(set), size, set)
	}

	// A late attempt writes against the version that it read, whichever way the size is set.
	c.Deploy(workload.StatefulSet("plain", 0))
	owners := owner.Client{Kube: c.Kube, Dynamic: dynamic.NewForConfigOrDie(c.RESTConfig()), Namespace: "default"}
	sets, err := owners.Find(c.Context(), []spec.Set{{Name: "plain"}, {Name: "broker"}, {Name: "main-es-hot"}})
	require.NoError(t, err)
	readings, err := owners.Read(c.Context(), sets)
	require.NoError(t, err)
	c.Kubectl("annotate", "statefulset/plain", "queue/main", "elasticsearch/main", "edited=since").OK()
	for i, set := range sets {
		err := owners.Write(c.Context(), set, readings[i], 7)
		assert.True(t, apierrors.IsConflict(err), "%s: %v", set.Name, err)
	}
}
