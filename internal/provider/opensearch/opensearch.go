// Package opensearch empties members of OpenSearch and Elasticsearch clusters, which share these APIs.
package opensearch

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/provider/rest"
)

type service struct{ api *rest.Client }

// New returns the service at address.
func New(address url.URL, credentials rest.Credentials) data.Service {
	return service{rest.New(address, credentials)}
}

func (s service) Joined(ctx context.Context, member data.Member) (bool, error) {
	cluster, err := s.readState(ctx, "nodes")
	if err != nil {
		return false, err
	}
	node, err := member.Find(cluster.nodes())
	return node.ID != "", err
}

func (s service) Empty(ctx context.Context, move data.Move, record data.Recorder) (data.Progress, error) {
	cluster, err := s.readState(ctx, "nodes")
	if err != nil {
		return data.Progress{}, err
	}
	node, err := move.Member.Find(cluster.nodes())
	if err != nil {
		return data.Progress{}, err
	}
	if doubt := move.Doubt(cluster.nodes()); doubt != "" {
		return data.Progress{Why: doubt}, nil
	}
	// Exclusions go by name, and would empty both.
	if slices.ContainsFunc(cluster.nodes(), func(other data.Node) bool { return other.Name == node.Name && other.ID != node.ID }) {
		return data.Progress{}, fmt.Errorf("%w: another of its nodes has the same name as that of pod %s", data.ErrMisconfigured, move.Member.Pod)
	}
	// A member that is down is excluded too, or it would take shards if it came back.
	if err := s.exclude(ctx, cmp.Or(node.Name, move.Member.Pod), record); err != nil {
		return data.Progress{}, err
	}

	// Only a count taken after the exclusion cannot grow.
	cluster, err = s.readState(ctx, "nodes,routing_table")
	if err != nil {
		return data.Progress{}, err
	}
	if now, err := move.Member.Find(cluster.nodes()); err != nil || now != node || move.Doubt(cluster.nodes()) != "" {
		return data.Progress{Why: "pod " + move.Member.Pod + " has just joined or left the cluster"}, err
	}
	if held := cluster.held(node); len(held) > 0 {
		return s.explain(ctx, held)
	}
	if node.ID == "" {
		return data.Progress{Empty: true}, nil
	}
	return s.retire(ctx, node, record)
}

func (s service) Release(ctx context.Context, undos []data.Undo, record data.Recorder) error {
	// Votes go first, as a cluster that is short of voters is the greater risk.
	if err := s.releaseVotes(ctx, undos, record); err != nil {
		return err
	}
	return s.include(ctx, undos)
}

func named(undos []data.Undo, kind data.Kind) []string {
	var names []string
	for _, undo := range undos {
		if undo.Kind == kind {
			names = append(names, undo.Name)
		}
	}
	return names
}
