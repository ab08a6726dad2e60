package engines

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tidegate/tidegate/lab/proc"
)

// StandIn plays an OpenSearch cluster inside this process. It moves shards off excluded nodes and
// replaces missing copies, but never rebalances. A node's ID is its name behind "id-".
type StandIn struct {
	server  *proc.Server
	masters Masters
	delay   time.Duration

	mu    sync.Mutex
	nodes []string
	// shards is in the order of loading.
	shards []*shard
	// excluded has the list of excluded names under "persistent" and "transient", where it is set.
	excluded  map[string]string
	nonVoters []nonVoter
	lost      int
}

type shard struct {
	index             string
	number, documents int
	// copies has the primary first.
	copies []*shardCopy
}

type shardCopy struct {
	// node has the data and target is receiving it, until due. Either may be empty.
	node, target string
	due          time.Time
	// left is the stopped member whose disk has this copy.
	left string
}

// NewStandIn returns a cluster in which moving a shard takes delay. The caller must Close it.
func NewStandIn(masters Masters, delay time.Duration) (*StandIn, error) {
	s := &StandIn{masters: masters, delay: delay, excluded: map[string]string{}}
	var err error
	if s.server, err = proc.Serve(s.api()); err != nil {
		return nil, fmt.Errorf("start the OpenSearch stand-in: %w", err)
	}
	return s, nil
}

// URL implements Engine.
func (s *StandIn) URL() string { return s.server.URL }

// Close implements Engine.
func (s *StandIn) Close() { s.server.Close() }

// lock brings the shards up to the present. The function that it returns reacts to any change, and unlocks.
func (s *StandIn) lock() (unlock func()) {
	s.mu.Lock()
	s.allocate()
	return func() {
		s.allocate()
		s.mu.Unlock()
	}
}

// Start implements Engine.
func (s *StandIn) Start(_ context.Context, member string) error {
	defer s.lock()()
	if slices.Contains(s.nodes, member) {
		return nil
	}
	s.nodes = append(s.nodes, member)
	for _, sh := range s.shards {
		for _, c := range sh.copies {
			if c.left == member && !sh.available() {
				*c = shardCopy{node: member}
			}
		}
	}
	return nil
}

// Stop implements Engine.
func (s *StandIn) Stop(member string) {
	defer s.lock()()
	s.nodes = slices.DeleteFunc(s.nodes, func(node string) bool { return node == member })
	for _, sh := range s.shards {
		for _, c := range sh.copies {
			switch member {
			case c.node:
				s.lost++
				*c = shardCopy{left: member}
			case c.target:
				c.target = ""
			}
		}
	}
}

// Lost counts the shard copies that were on members when they stopped, replaced since or not.
func (s *StandIn) Lost() int {
	defer s.lock()()
	return s.lost
}

// Load implements Engine.
func (s *StandIn) Load(_ context.Context, index Index) error {
	defer s.lock()()
	for number := range index.Shards {
		sh := &shard{index: index.Name, number: number, documents: (index.Documents + number) / index.Shards}
		s.shards = append(s.shards, sh)
		for range index.Copies {
			node := s.roomFor(sh)
			if node == "" {
				s.shards = s.shards[:len(s.shards)-number-1]
				return fmt.Errorf("load %s: fewer than %d members can hold data", index.Name, index.Copies)
			}
			sh.copies = append(sh.copies, &shardCopy{node: node})
		}
	}
	return nil
}

// Count implements Engine.
func (s *StandIn) Count(_ context.Context, index string) (int, error) {
	defer s.lock()()
	count := 0
	for _, sh := range s.shards {
		if sh.index == index && sh.available() {
			count += sh.documents
		}
	}
	return count, nil
}
