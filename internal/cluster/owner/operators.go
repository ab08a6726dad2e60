package owner

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/decide/statefulsets"
)

// The operators whose resources we know the fields of.
var (
	solrCloud     = schema.GroupKind{Group: "solr.apache.org", Kind: "SolrCloud"}
	elasticsearch = schema.GroupKind{Group: "elasticsearch.k8s.elastic.co", Kind: "Elasticsearch"}
)

// nodeSetInfix is in the names that ECK gives StatefulSets: NAME-es-NODESET.
const nodeSetInfix = "-es-"

// known holds the fields that we read of either resource.
type known struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		NodeSets []struct {
			Name  string `json:"name"`
			Count int    `json:"count"`
		} `json:"nodeSets"`
		Scaling struct {
			VacatePodsOnScaleDown *bool `json:"vacatePodsOnScaleDown"`
		} `json:"scaling"`
		DataStorage struct {
			Persistent struct {
				ReclaimPolicy string `json:"reclaimPolicy"`
			} `json:"persistent"`
		} `json:"dataStorage"`
	} `json:"spec"`
}

func (c Client) get(ctx context.Context, o ledger.Owner) (k known, err error) {
	object, err := c.resource(o).Get(ctx, o.Name, metav1.GetOptions{})
	if err != nil {
		return k, err
	}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &k)
	return k, err
}

func (c Client) readNodeSet(ctx context.Context, o ledger.Owner) (statefulsets.Reading, error) {
	k, err := c.get(ctx, o)
	for i, nodeSet := range k.Spec.NodeSets {
		if nodeSet.Name == o.NodeSet {
			return statefulsets.Reading{Size: nodeSet.Count, Version: k.Metadata.ResourceVersion, Field: fmt.Sprintf("/spec/nodeSets/%d/count", i)}, err
		}
	}
	return statefulsets.Reading{Missing: true}, err
}

// learnScaleDown records whether the operator empties the members that it removes, and deletes their volumes.
func (c Client) learnScaleDown(ctx context.Context, o *ledger.Owner, target int) error {
	switch kindOf(o.APIVersion, o.Kind).GroupKind() {
	case elasticsearch:
		o.Empties, o.Deletes = true, true
	case solrCloud:
		k, err := c.get(ctx, *o)
		if err != nil {
			return fmt.Errorf("read %s %s/%s: %w", o.Kind, c.Namespace, o.Name, err)
		}
		vacate := k.Spec.Scaling.VacatePodsOnScaleDown
		// The operator takes the step to 0 without moving anything, as no pod is left to take it.
		o.Empties = (vacate == nil || *vacate) && target > 0
		o.Deletes = k.Spec.DataStorage.Persistent.ReclaimPolicy == "Delete"
	}
	return nil
}
