package karpenter

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// requirement is a node selector requirement, with Karpenter's additions.
type requirement struct {
	Key       string                      `json:"key"`
	Operator  corev1.NodeSelectorOperator `json:"operator"`
	Values    []string                    `json:"values,omitempty"`
	MinValues int                         `json:"minValues,omitempty"`
}

func in(key string, values ...string) requirement {
	return requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

// allows judges a label's value. Nil stands for a node without the label.
func (r requirement) allows(value *string) bool {
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		return value != nil && slices.Contains(r.Values, *value)
	case corev1.NodeSelectorOpNotIn:
		return value == nil || !slices.Contains(r.Values, *value)
	case corev1.NodeSelectorOpExists:
		return value != nil
	case corev1.NodeSelectorOpDoesNotExist:
		return value == nil
	}
	bound, bounded := r.bound()
	if value == nil || !bounded {
		return false
	}
	n, err := strconv.Atoi(*value)
	if err != nil {
		return false
	}
	switch r.Operator {
	case "Gt":
		return n > bound
	case "Gte":
		return n >= bound
	case "Lt":
		return n < bound
	case "Lte":
		return n <= bound
	}
	return false
}

// bound returns the number in a requirement that has just one value, as Gt, Gte, Lt and Lte do.
func (r requirement) bound() (int, bool) {
	n, err := strconv.Atoi(strings.Join(r.Values, " "))
	return n, err == nil
}

// requirements must all hold. A key may occur more than once.
type requirements []requirement

func labelRequirements(labels map[string]string) requirements {
	var all requirements
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		all = append(all, in(key, labels[key]))
	}
	return all
}

func (all requirements) on(key string) requirements {
	var some requirements
	for _, r := range all {
		if r.Key == key {
			some = append(some, r)
		}
	}
	return some
}

func (all requirements) allow(key string, value *string) bool {
	return !slices.ContainsFunc(all, func(r requirement) bool { return r.Key == key && !r.allows(value) })
}

// allowMachine reports whether a machine with these labels is of a kind that may still be launched.
func (all requirements) allowMachine(labels map[string]string, np *nodePool) bool {
	return !slices.ContainsFunc(all, func(r requirement) bool {
		value, has := labels[r.Key]
		offering := r.Key == corev1.LabelTopologyZone || r.Key == capacityTypeLabel
		return has && !offering && np.cloudSets(r.Key) && !r.allows(&value)
	})
}

// listed returns the values that a key may have, if some requirement lists them.
func (all requirements) listed(key string) (values []string, ok bool) {
	for _, r := range all {
		if r.Key == key && r.Operator == corev1.NodeSelectorOpIn {
			return slices.DeleteFunc(slices.Clone(r.Values), func(v string) bool { return !all.allow(key, &v) }), true
		}
	}
	return nil, false
}

// pick returns a value that a key may have, or nil if the label may be absent. It reports false if
// the requirements contradict each other.
func (all requirements) pick(key string) (*string, bool) {
	if all.allow(key, nil) {
		return nil, true
	}
	candidates, listed := all.listed(key)
	if !listed {
		candidates = []string{"any"}
		for _, r := range all.on(key) {
			if n, ok := r.bound(); ok {
				candidates = append(candidates, strconv.Itoa(n), strconv.Itoa(n+1), strconv.Itoa(max(0, n-1)))
			}
		}
	}
	for _, value := range candidates {
		if all.allow(key, &value) {
			return &value, true
		}
	}
	return nil, false
}

func (all requirements) keys() []string {
	var keys []string
	for _, r := range all {
		keys = append(keys, r.Key)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// merged returns equivalent requirements without duplicates, with at most one In list for each key.
func (all requirements) merged() requirements {
	var merged requirements
	for _, key := range all.keys() {
		values, listed := all.listed(key)
		one := in(key, values...)
		for _, r := range all.on(key) {
			one.MinValues = min(max(one.MinValues, r.MinValues), len(values))
			if !listed && !slices.ContainsFunc(merged.on(key), func(o requirement) bool {
				return o.Operator == r.Operator && slices.Equal(o.Values, r.Values)
			}) {
				merged = append(merged, r)
			}
		}
		if listed {
			merged = append(merged, one)
		}
	}
	return merged
}
