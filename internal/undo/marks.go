package undo

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/mark"
	"github.com/tidegate/tidegate/internal/observe"
	"github.com/tidegate/tidegate/internal/pool"
	"github.com/tidegate/tidegate/internal/snapshot"
	"github.com/tidegate/tidegate/internal/spec"
)

// rebuild works a ledger out from the marks on nodes and pools.
type rebuild struct {
	book  *hold.Book
	nodes map[string]*corev1.Node
	// live are the machines that are not being terminated, by provider ID.
	live map[string]hold.Member
}

// fromMarks returns a ledger in which each rollout that has left a mark is aborting. A replacement
// that had not joined the cluster has no mark, and stays in its pool as an ordinary member.
func fromMarks(ctx context.Context, world *observe.World) (*hold.Book, error) {
	b := &rebuild{book: hold.NewBook(), nodes: map[string]*corev1.Node{}, live: map[string]hold.Member{}}
	nodes, err := world.Ledger.MarkedNodes(ctx)
	if err != nil || len(nodes) == 0 {
		return b.book, err
	}
	refs, err := world.AllPools(ctx)
	if err != nil {
		return nil, err
	}
	guards := map[pool.Ref][]string{}
	for _, ref := range refs {
		state, err := world.FreshPool(ctx, ref)
		if err != nil {
			return nil, err
		}
		guards[ref] = state.Guards
		for _, m := range state.Members {
			if m.Phase != pool.Terminating && m.ProviderID != "" {
				b.live[m.ProviderID] = hold.Member{Pool: ref, ID: m.ID}
			}
		}
	}

	for _, node := range nodes {
		b.nodes[node.Name] = node
		for _, id := range mark.Rollouts(node) {
			r := b.rollout(id)
			if ref := b.live[node.Spec.ProviderID].Pool; ref != "" && !slices.Contains(r.Pools, ref) {
				r.Pools = append(r.Pools, ref)
				for _, hazard := range guards[ref] {
					r.Guard(hold.Guard{Pool: ref, Hazard: hazard})
				}
			}
			if held, ok := mark.Held(node); ok && held.Rollout == id {
				r.LastHold = max(r.LastHold, held.Hold)
			}
		}
	}
	for _, node := range nodes {
		b.addHold(node)
	}
	for _, node := range nodes {
		b.addSpare(node)
	}
	return b.book, nil
}

func (b *rebuild) rollout(id string) *hold.Rollout {
	if b.book.Rollout(id) == nil {
		b.book.Rollouts = append(b.book.Rollouts, &hold.Rollout{
			Key: hold.Key{ID: id}, Opened: time.Now().UTC(), Stage: hold.Aborting,
			Spec: spec.Spec{Kind: spec.ReplaceNodes, PauseAfter: spec.Duration(reportAfter)},
		})
	}
	return b.book.Rollout(id)
}

func (b *rebuild) holdOn(node *corev1.Node) *hold.Hold {
	return &hold.Hold{
		Node: node.Name, UID: node.UID, Zone: snapshot.Zone(node), Member: b.live[node.Spec.ProviderID],
		Route: hold.Replace, State: hold.Launched, Revoked: hold.Requeued,
	}
}

func (b *rebuild) addHold(node *corev1.Node) {
	held, ok := mark.Held(node)
	if spare, isSpare := mark.SpareOf(node); !ok || isSpare && spare.Rollout == held.Rollout {
		return
	}
	h, r := b.holdOn(node), b.rollout(held.Rollout)
	h.ID, r.Holds = held.Hold, append(r.Holds, h)
	b.book.GrantSlot(h)
}

// addSpare gives a spare to the hold on its node. If that node is done with, the spare stays.
func (b *rebuild) addSpare(node *corev1.Node) {
	spare, ok := mark.SpareOf(node)
	old := b.nodes[spare.Node]
	if !ok || old == nil || b.live[old.Spec.ProviderID].ID == "" || b.live[node.Spec.ProviderID].ID == "" {
		return
	}
	r := b.rollout(spare.Rollout)
	h := r.HoldOn(old.Name)
	if h == nil {
		if mark.FencedBy(old) == r.ID && old.Labels[mark.TargetKey(r.ID)] == "" {
			return
		}
		h = b.holdOn(old)
		r.Add(h)
		if held, draining := mark.Held(node); draining {
			h.ID = held.Hold
		}
	}
	h.Spare, h.SpareZone = b.live[node.Spec.ProviderID], snapshot.Zone(node)
}
