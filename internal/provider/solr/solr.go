// Package solr empties members of a SolrCloud cluster by migrating their replicas.
package solr

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/provider/rest"
)

type service struct{ api *rest.Client }

// New returns the service at address, which may end in /solr.
func New(address url.URL, credentials rest.Credentials) data.Service {
	address.Path = strings.TrimSuffix(strings.TrimRight(address.Path, "/"), "/solr")
	return service{rest.New(address, credentials)}
}

func (s service) Joined(ctx context.Context, member data.Member) (bool, error) {
	cluster, err := s.readCluster(ctx)
	if err != nil {
		return false, err
	}
	node, err := member.Find(parseNodes(cluster.live))
	return node.ID != "", err
}

func (s service) Empty(ctx context.Context, move data.Move, record data.Recorder) (data.Progress, error) {
	// One ID for each member, so that Solr itself refuses a second migration beside the first.
	id := "tidegate-" + move.Member.Namespace + "." + move.Member.Pod
	// The request is read first: if it has ended, the cluster that is read next shows all it did.
	last, err := s.readRequest(ctx, id)
	if err != nil {
		return data.Progress{}, err
	}
	cluster, err := s.readCluster(ctx)
	if err != nil {
		return data.Progress{}, err
	}
	node, err := move.Member.Find(cluster.nodes())
	if err != nil {
		return data.Progress{}, err
	}
	held := cluster.held(node)
	progress := data.Progress{Held: len(held)}
	targets, err := cluster.targets(move, node)
	leaderless := slices.IndexFunc(held, func(r replica) bool { return !r.hasLeader })
	switch doubt := move.Doubt(cluster.nodes()); {
	case err != nil:
		return data.Progress{}, err
	case last.running():
		progress.Moving = true
	case doubt != "":
		progress.Why = doubt
	case len(held) == 0:
		progress.Empty = true
	case !slices.Contains(cluster.live, node.ID):
		progress.Why = s.api.Words(fmt.Sprintf("%s is down, and Solr moves replicas only off a live node; start the pod or delete the replica", held[0]))
	case leaderless >= 0:
		// A new, empty replica could become the leader, and the one with the data would be deleted.
		progress.Why = s.api.Words(fmt.Sprintf("%s has no active leader to be copied from", held[leaderless]))
	case len(targets) == 0:
		// Given no targets, Solr would use any node, also those that are about to go.
		progress.Why = "no member that stays is a live Solr node, so the replicas have nowhere to go"
	case last.ended() && !move.Retry:
		progress.Why = s.api.Words(last.failure())
	default:
		last, err = s.migrate(ctx, migration{ID: id, Sources: []string{node.ID}, Targets: targets}, last, record)
		if err != nil {
			return data.Progress{}, err
		}
		progress.Moving = !last.failed()
		if last.failed() {
			progress.Why = s.api.Words(last.failure())
		}
	}
	return progress, nil
}

// Release deletes the stored outcome. Solr cannot cancel a migration, so one that is under way runs to its end.
func (s service) Release(ctx context.Context, undos []data.Undo, _ data.Recorder) error {
	for _, undo := range undos {
		if undo.Kind != data.Migration {
			continue
		}
		last, err := s.readRequest(ctx, undo.Name)
		if err == nil && last.ended() {
			err = s.forget(ctx, undo.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
