package engines

import (
	"path"
	"slices"
	"strings"
	"time"
)

const excludeKey = "cluster.routing.allocation.exclude._name"

// allocate finishes the moves that are due, and starts those that are needed and possible.
func (s *StandIn) allocate() {
	now := time.Now()
	for _, sh := range s.shards {
		if i := slices.IndexFunc(sh.copies, (*shardCopy).started); i > 0 {
			sh.copies[0], sh.copies[i] = sh.copies[i], sh.copies[0]
		}
		for _, c := range sh.copies {
			switch {
			case !sh.available():
				c.target = ""
			case c.target != "" && !now.Before(c.due):
				*c = shardCopy{node: c.target}
			}
			if sh.available() && c.target == "" && (c.node == "" || s.isExcluded(c.node)) {
				c.target, c.due = s.roomFor(sh), now.Add(s.delay)
			}
		}
	}
}

func (c *shardCopy) started() bool { return c.node != "" }

func (sh *shard) available() bool { return slices.ContainsFunc(sh.copies, (*shardCopy).started) }

func (sh *shard) uses(node string) bool {
	return slices.ContainsFunc(sh.copies, func(c *shardCopy) bool { return c.node == node || c.target == node })
}

// roomFor returns the emptiest node that may take a copy of the shard, or "".
func (s *StandIn) roomFor(sh *shard) string {
	best, least := "", 0
	for _, node := range s.nodes {
		if !s.masters.holdsData(node) || len(s.objections(sh, node)) > 0 {
			continue
		}
		load := 0
		for _, other := range s.shards {
			if other.uses(node) {
				load++
			}
		}
		if best == "" || load < least {
			best, least = node, load
		}
	}
	return best
}

type objection struct {
	Decider     string `json:"decider"`
	Decision    string `json:"decision"`
	Explanation string `json:"explanation"`
}

func (s *StandIn) objections(sh *shard, node string) []objection {
	var all []objection
	if s.isExcluded(node) {
		all = append(all, objection{"filter", "NO", "node matches cluster setting [cluster.routing.allocation.exclude] filters"})
	}
	if sh.uses(node) {
		all = append(all, objection{"same_shard", "NO", "a copy of this shard is already allocated to this node"})
	}
	return all
}

func (s *StandIn) isExcluded(node string) bool {
	list, set := s.excluded["transient"]
	if !set {
		list = s.excluded["persistent"]
	}
	return slices.ContainsFunc(strings.Split(list, ","), func(pattern string) bool {
		matches, _ := path.Match(strings.TrimSpace(pattern), node)
		return matches
	})
}

// voters returns the IDs of the master-eligible nodes that are not excluded, or of all if that leaves none.
func (s *StandIn) voters() []string {
	var all, voting []string
	for _, node := range s.nodes {
		if !s.masters.eligible(node) {
			continue
		}
		all = append(all, nodeID(node))
		if !slices.ContainsFunc(s.nonVoters, func(n nonVoter) bool { return n.Name == node }) {
			voting = append(voting, nodeID(node))
		}
	}
	if len(voting) == 0 {
		return all
	}
	return voting
}
