package opensearch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/provider/rest"
)

type explanation struct {
	CanMove     string `json:"can_move_to_other_node"`
	CanAllocate string `json:"can_allocate"`
	Move        string `json:"move_explanation"`
	Allocate    string `json:"allocate_explanation"`
	Nodes       []struct {
		Name     string `json:"node_name"`
		Deciders []struct {
			Decider     string `json:"decider"`
			Decision    string `json:"decision"`
			Explanation string `json:"explanation"`
		} `json:"deciders"`
	} `json:"node_allocation_decisions"`
}

// explain reports on a member that holds shards, and asks the engine why if none of them moves.
func (s service) explain(ctx context.Context, held []shard) (data.Progress, error) {
	progress := data.Progress{Held: len(held), Moving: slices.ContainsFunc(held, shard.moving)}
	if progress.Moving {
		return progress, nil
	}
	first := held[0]
	question := struct {
		Index   string `json:"index"`
		Shard   int    `json:"shard"`
		Primary bool   `json:"primary"`
		Node    string `json:"current_node,omitempty"`
	}{first.Index, first.Number, first.Primary, first.Node}
	var answer explanation
	err := s.api.Do(ctx, rest.Request{Action: "ask why", Method: http.MethodPost, Path: "/_cluster/allocation/explain", Body: question}, &answer)
	words := answer.words()
	switch {
	case errors.Is(err, data.ErrUnreachable) || ctx.Err() != nil:
		return data.Progress{}, cmp.Or(err, ctx.Err())
	case err != nil: // The count stands, also if the shard has just left or we may not ask.
		words = err.Error()
	case slices.Contains([]string{"yes", "throttled", "awaiting_info"}, cmp.Or(answer.CanMove, answer.CanAllocate)):
		progress.Moving = true // It is waiting for its turn.
		return progress, nil
	}
	trouble := "cannot move"
	if first.Node == "" {
		trouble = "has no node, and its data may be on this member"
	}
	progress.Why = s.api.Words(fmt.Sprintf("shard %d of index %s %s: %s", first.Number, first.Index, trouble, words))
	return progress, nil
}

// words gives the verdict, then each rule that says no, once.
func (e explanation) words() string {
	var reasons, seen []string
	for _, node := range e.Nodes {
		for _, d := range node.Deciders {
			if d.Decision == "NO" && !slices.Contains(seen, d.Decider) {
				seen = append(seen, d.Decider)
				// What follows "[[" is a dump of the shard's routing.
				reason, _, _ := strings.Cut(d.Explanation, " [[")
				reasons = append(reasons, node.Name+": "+reason)
			}
		}
	}
	verdict := cmp.Or(e.Move, e.Allocate, "the engine sees no need to move it")
	return strings.Join(append([]string{verdict}, reasons...), "; ")
}
