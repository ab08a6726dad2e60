package opensearch

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/provider/rest"
)

const (
	votingPath = "/_cluster/voting_config_exclusions"
	// byID starts the key of an exclusion whose node's name the engine never knew.
	byID = "_id:"
)

type coordination struct {
	// Voters holds node IDs.
	Voters     []string          `json:"last_committed_config"`
	Exclusions []votingExclusion `json:"voting_config_exclusions"`
}

type votingExclusion struct {
	ID   string `json:"node_id"`
	Name string `json:"node_name"`
}

func (e votingExclusion) key() string {
	if e.Name == "_absent_" {
		return byID + e.ID
	}
	return e.Name
}

func (c coordination) excludes(id string) bool {
	return slices.ContainsFunc(c.Exclusions, func(e votingExclusion) bool { return e.ID == id })
}

func (c coordination) lists(key string) bool {
	return slices.ContainsFunc(c.Exclusions, func(e votingExclusion) bool { return e.key() == key || byID+e.ID == key })
}

func (s service) readVotes(ctx context.Context) (coordination, error) {
	cluster, err := s.readState(ctx, "nodes,metadata")
	return cluster.Metadata.Coordination, err
}

// retire takes an emptied node out of master elections, so that its going cannot cost the quorum.
func (s service) retire(ctx context.Context, node data.Node, record data.Recorder) (data.Progress, error) {
	eligible, err := s.masterEligible(ctx)
	if err != nil {
		return data.Progress{}, err
	}
	votes, err := s.readVotes(ctx)
	if err != nil {
		return data.Progress{}, err
	}
	if !votes.excludes(node.ID) && (slices.Contains(eligible, node.ID) || slices.Contains(votes.Voters, node.ID)) {
		if !slices.ContainsFunc(eligible, func(id string) bool { return id != node.ID && !votes.excludes(id) }) {
			return data.Progress{Why: s.api.Words(node.Name) + " is the last node that can be elected master"}, nil
		}
		if err := record(ctx, data.Undo{Kind: data.VotingExclusion, Name: node.Name}); err != nil {
			return data.Progress{}, err
		}
		votes, err = s.excludeVoter(ctx, node.Name)
		if err != nil {
			return data.Progress{}, err
		}
	}
	if slices.Contains(votes.Voters, node.ID) {
		return data.Progress{Why: s.api.Words(node.Name) + " is excluded from voting, but the cluster has not yet done without its vote"}, nil
	}
	return data.Progress{Empty: true}, nil
}

// masterEligible returns the IDs of the nodes that can be elected.
func (s service) masterEligible(ctx context.Context) ([]string, error) {
	var reply struct {
		Nodes map[string]struct{ Roles []string }
	}
	query := url.Values{"filter_path": {"nodes.*.roles"}, "timeout": {"5s"}}
	err := s.api.Do(ctx, rest.Request{Action: "read the nodes' roles", Path: "/_nodes", Query: query}, &reply)
	var ids []string
	for id, node := range reply.Nodes {
		electable := slices.Contains(node.Roles, "master") || slices.Contains(node.Roles, "cluster_manager")
		if electable && !slices.Contains(node.Roles, "voting_only") {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// excludeVoter adds one exclusion, and returns the state after it.
func (s service) excludeVoter(ctx context.Context, key string) (coordination, error) {
	query := url.Values{"timeout": {"3s"}}
	if id, ok := strings.CutPrefix(key, byID); ok {
		query.Set("node_ids", id)
	} else {
		query.Set("node_names", key)
	}
	refused := s.api.Do(ctx, rest.Request{Action: "add a voting exclusion", Method: http.MethodPost, Path: votingPath, Query: query}, nil)
	// The call also fails when the exclusion is stored but slow to take effect.
	votes, err := s.readVotes(ctx)
	if refused != nil && !votes.lists(key) {
		return votes, refused
	}
	return votes, err
}

// releaseVotes clears our voting exclusion. The API clears all or none, so the others are recorded
// first and put back afterwards, if need be by a later call.
func (s service) releaseVotes(ctx context.Context, undos []data.Undo, record data.Recorder) error {
	ours, borrowed := named(undos, data.VotingExclusion), named(undos, data.BorrowedVotingExclusion)
	if len(ours)+len(borrowed) == 0 {
		return nil
	}
	votes, err := s.readVotes(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(ours, votes.lists) {
		borrowed = nil // They were never cleared, so the engine's list is the newer one.
		for _, e := range votes.Exclusions {
			if slices.Contains(ours, e.key()) {
				continue
			}
			borrowed = append(borrowed, e.key())
			if err := record(ctx, data.Undo{Kind: data.BorrowedVotingExclusion, Name: e.key()}); err != nil {
				return err
			}
		}
		query := url.Values{"wait_for_removal": {"false"}}
		if err := s.api.Do(ctx, rest.Request{Action: "clear the voting exclusions", Method: http.MethodDelete, Path: votingPath, Query: query}, nil); err != nil {
			return err
		}
		votes = coordination{}
	}
	for _, key := range borrowed {
		if votes.lists(key) {
			continue
		}
		votes, err = s.excludeVoter(ctx, key)
		if err != nil {
			return err
		}
	}
	return nil
}
