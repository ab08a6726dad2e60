package snapshot

import (
	"cmp"
	"iter"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

type objectKey struct{ namespace, name string }

func keyOf(obj metav1.Object) objectKey { return objectKey{obj.GetNamespace(), obj.GetName()} }

// swap stores or removes a value and returns the one that was there.
func swap[K comparable, V any](m map[K]V, key K, value V, present bool) (old V, existed bool) {
	old, existed = m[key]
	if present {
		m[key] = value
	} else {
		delete(m, key)
	}
	return old, existed
}

// swapIndexed is swap for objects that are also in indexes, which index adds one to or takes it out of.
func swapIndexed[K comparable, V any](m map[K]V, key K, value V, present bool, index func(value V, present bool)) {
	if old, existed := swap(m, key, value, present); existed {
		index(old, false)
	}
	if present {
		index(value, true)
	}
}

func sorted[T metav1.Object](objects iter.Seq[T]) []T {
	return slices.SortedFunc(objects, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
}

type sortedNames []string

func (s sortedNames) with(name string, present bool) sortedNames {
	switch i, found := slices.BinarySearch(s, name); {
	case present && !found:
		return slices.Insert(s, i, name)
	case !present && found:
		return slices.Delete(s, i, i+1)
	}
	return s
}

type label struct{ namespace, key, value string }

// narrowest returns a selector's anchors: labels of which every match has exactly one. Of the possible sets it picks
// the one with the least load. It returns nil if the selector requires no particular value.
func narrowest(namespace string, selector labels.Selector, load func(label) int) []label {
	requirements, _ := selector.Requirements()
	var best []label
	least := 0
	for _, r := range requirements {
		if op := r.Operator(); op != selection.In && op != selection.Equals && op != selection.DoubleEquals {
			continue
		}
		var anchors []label
		total := 0
		for value := range r.Values() {
			anchor := label{namespace, r.Key(), value}
			anchors = append(anchors, anchor)
			total += load(anchor)
		}
		if best == nil || total < least {
			best, least = anchors, total
		}
	}
	return best
}

// SelectorIndex finds the selectors that match a set of labels without trying them all.
type SelectorIndex[T comparable] struct {
	entries  map[T]*selectorEntry[T]
	byAnchor multimap[label, *selectorEntry[T]] // a selector that demands no value is under its namespace alone
	// keys counts the anchors of each label key. They are few, where a pod has many labels.
	keys map[string]scopes
}

type selectorEntry[T comparable] struct {
	item     T
	selector labels.Selector
	anchors  []label
}

// scopes counts the anchors that are for one namespace, and those for all.
type scopes struct{ one, all int }

// NewSelectorIndex returns an empty index.
func NewSelectorIndex[T comparable]() SelectorIndex[T] {
	return SelectorIndex[T]{entries: map[T]*selectorEntry[T]{}, byAnchor: multimap[label, *selectorEntry[T]]{}, keys: map[string]scopes{}}
}

// Add files an item, which must not be in the index, under a selector for one namespace, or for all if that is "".
func (x SelectorIndex[T]) Add(item T, namespace string, selector labels.Selector) {
	anchors := narrowest(namespace, selector, func(l label) int { return x.byAnchor[l].len() })
	if anchors == nil {
		anchors = []label{{namespace: namespace}}
	}
	x.entries[item] = &selectorEntry[T]{item, selector, anchors}
	x.file(x.entries[item], 1)
}

// Remove takes an item out.
func (x SelectorIndex[T]) Remove(item T) {
	if entry, existed := swap(x.entries, item, nil, false); existed {
		x.file(entry, -1)
	}
}

func (x SelectorIndex[T]) file(entry *selectorEntry[T], sign int) {
	for _, anchor := range entry.anchors {
		x.byAnchor.set(anchor, entry, sign > 0)
		count := x.keys[anchor.key]
		if anchor.namespace == "" {
			count.all += sign
		} else {
			count.one += sign
		}
		swap(x.keys, anchor.key, count, count != scopes{})
	}
}

// Matching returns the items whose selector matches, in no particular order.
func (x SelectorIndex[T]) Matching(namespace string, set labels.Set) []T {
	if len(x.entries) == 0 {
		return nil
	}
	var found []T
	collect := func(anchor label) {
		for entry := range x.byAnchor[anchor].all {
			if entry.selector.Matches(set) {
				found = append(found, entry.item)
			}
		}
	}
	try := func(key, value string) {
		count := x.keys[key]
		if count.one > 0 && namespace != "" {
			collect(label{namespace, key, value})
		}
		if count.all > 0 {
			collect(label{"", key, value})
		}
	}
	try("", "")
	for key, value := range set {
		try(key, value)
	}
	return found
}

// Selector compiles a label selector. As in the API server, one that is nil or invalid matches nothing and one that is
// empty matches everything.
func Selector(selector *metav1.LabelSelector) labels.Selector {
	// Validation is most of the cost, and no object has a label that is invalid.
	if selector != nil && len(selector.MatchExpressions) == 0 && len(selector.MatchLabels) > 0 {
		return labels.SelectorFromValidatedSet(selector.MatchLabels)
	}
	compiled, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return compiled
}

// Selects reports whether a selector matches a set of labels.
func Selects(selector *metav1.LabelSelector, set map[string]string) bool {
	return Selector(selector).Matches(labels.Set(set))
}
