package placement

// domain is the number given to one value of a topology key. Zero means not looked up yet.
type domain int32

const unlabelled domain = -1

// topology remembers each node's domain, since a search would otherwise spend most of its time reading labels.
type topology struct {
	key       string
	numbers   map[string]domain
	byVersion []domain
}

func (s *Sim) topology(key string) *topology {
	if s.topologies[key] == nil {
		s.topologies[key] = &topology{key: key, numbers: map[string]domain{}}
	}
	return s.topologies[key]
}

func (t *topology) domainOf(n *node) domain {
	if n.version < len(t.byVersion) && t.byVersion[n.version] != 0 {
		return t.byVersion[n.version]
	}
	d := unlabelled
	if value, labelled := n.Labels[t.key]; labelled {
		if t.numbers[value] == 0 {
			t.numbers[value] = domain(len(t.numbers) + 1)
		}
		d = t.numbers[value]
	}
	t.byVersion = reach(t.byVersion, n.version)
	t.byVersion[n.version] = d
	return d
}

// reach pads a slice with zeros until it has the index.
func reach[T any](list []T, index int) []T {
	return append(list, make([]T, max(0, index+1-len(list)))...)
}
