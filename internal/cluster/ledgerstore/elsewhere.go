package ledgerstore

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// KeepOneLedger tells a person what to do about a ledger in another namespace.
const KeepOneLedger = "set TIDEGATE_NAMESPACE to the namespace that the workers use; if it is right already, delete the ConfigMap " +
	Name + " in the other namespace once that has no open rollout"

// searchTimeout keeps a slow search from holding up a freeze.
const searchTimeout = 5 * time.Second

// OtherNamespaces returns the namespaces besides the store's own that have a ledger, sorted. A cluster should have
// only one. It returns none if the search fails, as it does for a caller who may not list all ConfigMaps.
func (s *Store) OtherNamespaces(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	ledgers, err := s.client.CoreV1().ConfigMaps(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, Name).String(),
	})
	if err != nil {
		return nil
	}
	var others []string
	for _, object := range ledgers.Items {
		if object.Namespace != s.namespace {
			others = append(others, object.Namespace)
		}
	}
	slices.Sort(others)
	return others
}
