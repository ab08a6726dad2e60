package opensearch

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/provider/rest"
)

// state is part of the master's cluster state. Unlike the _cat and _nodes APIs, it gives nodes and
// shards at one instant, hidden indices included, and leaves out no node for being slow.
type state struct {
	Nodes map[string]struct {
		Name    string `json:"name"`
		Address string `json:"transport_address"`
	} `json:"nodes"`
	Routing struct {
		Indices map[string]struct {
			Shards map[string][]shard `json:"shards"`
		} `json:"indices"`
	} `json:"routing_table"`
	Metadata struct {
		Coordination coordination `json:"cluster_coordination"`
	} `json:"metadata"`
	Blocks struct {
		Global map[string]struct {
			DisablePersistence bool `json:"disable_state_persistence"`
		} `json:"global"`
	} `json:"blocks"`
}

// shard is one copy of a shard.
type shard struct {
	Index      string `json:"index"`
	Number     int    `json:"shard"`
	Primary    bool   `json:"primary"`
	State      string `json:"state"`
	Node       string `json:"node"`
	Target     string `json:"relocating_node"`
	Unassigned struct {
		Reason string `json:"reason"`
	} `json:"unassigned_info"`
}

const stateFields = "nodes.*.name,nodes.*.transport_address,blocks.global,metadata.cluster_coordination,routing_table.indices.*.shards"

func (s service) readState(ctx context.Context, parts string) (state, error) {
	const action = "read the cluster state"
	var cluster state
	request := rest.Request{Action: action, Path: "/_cluster/state/blocks," + parts, Query: url.Values{"filter_path": {stateFields}}}
	if err := s.api.Do(ctx, request, &cluster); err != nil {
		return state{}, err
	}
	if len(cluster.Nodes) == 0 {
		return state{}, fmt.Errorf("%s: %w", action, rest.ErrForeign)
	}
	// Until a restarted cluster has recovered its state, it lists no shards at all.
	for _, block := range cluster.Blocks.Global {
		if block.DisablePersistence {
			return state{}, fmt.Errorf("%s: %w: the cluster has not recovered its state yet", action, data.ErrUnreachable)
		}
	}
	return cluster, nil
}

func (c state) nodes() []data.Node {
	var nodes []data.Node
	for id, node := range c.Nodes {
		ip, _, _ := net.SplitHostPort(node.Address)
		nodes = append(nodes, data.Node{ID: id, Name: node.Name, IP: ip})
	}
	return nodes
}

// held returns the copies that keep a node, or a member that is down, from going: its own first.
func (c state) held(node data.Node) []shard {
	var own, stray []shard
	for _, index := range c.Routing.Indices {
		for _, copies := range index.Shards {
			for _, s := range copies {
				switch {
				case node.ID != "" && (s.Node == node.ID || s.Target == node.ID):
					own = append(own, s)
				// The engine does not say whose disk has a copy that lost its node. A live member
				// matters only for a primary; replicas may lack a node because it is excluded.
				case s.lost() && (s.Primary || node.ID == ""):
					stray = append(stray, s)
				}
			}
		}
	}
	order := func(a, b shard) int { return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Number, b.Number)) }
	slices.SortStableFunc(own, order)
	slices.SortStableFunc(stray, order)
	return append(own, stray...)
}

// lost reports whether the copy once had a node, and is not yet in service on another.
func (s shard) lost() bool {
	neverPlaced := s.Unassigned.Reason == "INDEX_CREATED" || s.Unassigned.Reason == "REPLICA_ADDED"
	return (s.State == "UNASSIGNED" || s.State == "INITIALIZING") && !neverPlaced
}

func (s shard) moving() bool { return s.State == "RELOCATING" || s.State == "INITIALIZING" }
