package snapshot

import "slices"

// fewValues is the most that one key keeps in a slice.
const fewValues = 64

// multimap holds a set of values for each key, and no key without a value.
type multimap[K, V comparable] map[K]valueSet[V]

// valueSet uses one of its fields. Most sets are small, and a map for each costs several times the memory.
type valueSet[V comparable] struct {
	few  []V
	many map[V]struct{}
}

func (m multimap[K, V]) set(key K, value V, present bool) {
	s := m[key]
	if present && len(s.few) == fewValues {
		s.many = make(map[V]struct{}, 2*fewValues)
		for _, v := range s.few {
			s.many[v] = struct{}{}
		}
		s.few = nil
	}
	switch i := slices.Index(s.few, value); {
	case s.many != nil:
		swap(s.many, value, struct{}{}, present)
	case present && i < 0:
		s.few = append(s.few, value)
	case !present && i >= 0:
		s.few = slices.Delete(s.few, i, i+1)
	}
	swap(m, key, s, s.len() > 0)
}

func (s valueSet[V]) len() int { return len(s.few) + len(s.many) }

// all yields the values in no particular order. A function that returned an iterator would make each loop allocate.
func (s valueSet[V]) all(yield func(V) bool) {
	for _, v := range s.few {
		if !yield(v) {
			return
		}
	}
	for v := range s.many {
		if !yield(v) {
			return
		}
	}
}
