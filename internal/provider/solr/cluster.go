package solr

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/provider/rest"
)

type cluster struct {
	live     []string
	replicas []replica
}

type replica struct {
	collection, shard, name, node string
	// hasLeader means that its shard has an active leader on a live node.
	hasLeader bool
}

func (r replica) String() string {
	return fmt.Sprintf("replica %s of %s/%s", r.name, r.collection, r.shard)
}

// command is a call of the Collections API. id names an asynchronous request, if the call is about one.
func command(action, name, id string) rest.Request {
	query := url.Values{"action": {name}, "wt": {"json"}}
	if id != "" {
		query.Set("requestid", id)
	}
	return rest.Request{Action: action, Path: "/solr/admin/collections", Query: query}
}

func (s service) readCluster(ctx context.Context) (cluster, error) {
	var reply struct {
		Cluster struct {
			Live        []string `json:"live_nodes"`
			Collections map[string]struct {
				Shards map[string]struct {
					Replicas map[string]struct {
						Node          string `json:"node_name"`
						State, Leader string
					}
				}
			}
		}
	}
	request := command("read the cluster status", "CLUSTERSTATUS", "")
	if err := s.api.Do(ctx, request, &reply); err != nil {
		return cluster{}, err
	}
	if reply.Cluster.Live == nil || reply.Cluster.Collections == nil {
		return cluster{}, fmt.Errorf("%s: %w", request.Action, rest.ErrForeign)
	}
	c := cluster{live: reply.Cluster.Live}
	for collectionName, collection := range reply.Cluster.Collections {
		for shardName, shard := range collection.Shards {
			hasLeader := false
			for _, r := range shard.Replicas {
				hasLeader = hasLeader || r.Leader == "true" && r.State == "active" && slices.Contains(c.live, r.Node)
			}
			for name, r := range shard.Replicas {
				c.replicas = append(c.replicas, replica{collectionName, shardName, name, r.Node, hasLeader})
			}
		}
	}
	slices.SortFunc(c.replicas, func(a, b replica) int {
		return cmp.Or(cmp.Compare(a.collection, b.collection), cmp.Compare(a.shard, b.shard), cmp.Compare(a.name, b.name))
	})
	return c, nil
}

// nodes returns the live nodes, and the dead ones that still have replicas.
func (c cluster) nodes() []data.Node {
	names := slices.Clone(c.live)
	for _, r := range c.replicas {
		names = append(names, r.node)
	}
	slices.Sort(names)
	return parseNodes(slices.Compact(names))
}

// parseNodes reads names of the form HOST:PORT_CONTEXT.
func parseNodes(names []string) []data.Node {
	var nodes []data.Node
	for _, name := range names {
		host := name
		if colon := strings.LastIndex(name, ":"); colon >= 0 {
			host = strings.Trim(name[:colon], "[]")
		}
		nodes = append(nodes, data.Node{ID: name, Name: host, IP: host})
	}
	return nodes
}

// held returns the replicas on the member's node. A member that is not found may still own those of a
// dead node that is named after an IP address, since a pod loses its address when it stops.
func (c cluster) held(node data.Node) []replica {
	return slices.DeleteFunc(slices.Clone(c.replicas), func(r replica) bool {
		if node.ID != "" {
			return r.node != node.ID
		}
		_, err := netip.ParseAddr(parseNodes([]string{r.node})[0].IP)
		return err != nil || slices.Contains(c.live, r.node)
	})
}

// targets returns the survivors' live nodes.
func (c cluster) targets(move data.Move, source data.Node) ([]string, error) {
	live := parseNodes(c.live)
	var names []string
	for _, survivor := range move.Survivors {
		node, err := survivor.Find(live)
		if err != nil {
			return nil, err
		}
		if node.ID != "" && node.ID != source.ID {
			names = append(names, node.ID)
		}
	}
	return names, nil
}
