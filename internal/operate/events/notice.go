package events

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	"github.com/tidegate/tidegate/internal/operate/render"
)

// The reasons of Events, beside those of pauses. They are kept for good.
const (
	held      = "Held"
	launched  = "Replacement"
	unblocked = "Unblocked"
	released  = "Released"
)

// subject is an object, named as in a pause, together with the rollout that an Event about it concerns.
type subject struct{ object, rollout string }

// notice is the content of a subject's Event.
type notice struct {
	// kind is the Event's type, Normal or Warning.
	kind, reason, message string
}

type state struct {
	ledger *ledger.Ledger
	// rollouts have their pauses, and pausedNodes are the workflows of holds that have one.
	rollouts, pausedNodes []status.Status
}

// notices has one for each node that a rollout holds, has launched or is paused on, and for what a pause names. The
// targets that only await their turn get none, so the number does not grow with the cluster.
func (s state) notices(c *snapshot.Cluster) map[subject]notice {
	all := map[subject]notice{}
	for i := range c.NodeCount() {
		node := c.NodeAt(i)
		if replacement, ok := mark.ReplacementOf(node); ok {
			all[subject{nodeObject(node.Name), replacement.Rollout}] = normal(launched, "Rollout %s launched this node to take the pods of %s", replacement.Rollout, replacement.Node)
		}
	}
	for _, st := range s.rollouts {
		for _, p := range slices.Backward(st.Pauses) {
			addOwnerNotices(all, st.ID, p)
			if p.Node != "" {
				all[subject{nodeObject(p.Node), st.ID}] = warning(st.ID, p)
			}
		}
	}
	paused := map[string][]status.Pause{}
	for _, st := range s.pausedNodes {
		paused[st.ID] = st.Pauses
	}
	for r, h := range s.ledger.Holds {
		on := subject{nodeObject(h.Node), r.ID}
		// The rollout's status has the newer wording, but room for only so many pauses.
		if all[on].kind == corev1.EventTypeWarning {
			continue
		}
		if pauses := paused[call.NodeID(r.ID, call.TaskOf(h))]; len(pauses) > 0 {
			all[on] = warning(r.ID, pauses[0])
		} else {
			all[on] = normal(held, "Rollout %s holds this node, and %s", r.ID, doing(h))
		}
	}
	return all
}

func doing(h *ledger.Hold) string {
	switch {
	case h.State == ledger.Committed:
		return "is terminating it"
	case h.Revoked != "":
		return "is putting it back in service"
	case h.State == ledger.Cordoned:
		return "is draining it"
	case h.ClosedForJobs() && h.State == ledger.Reserved:
		return "has closed it to new pods until its jobs have ended"
	case h.Surges() && h.Queued.IsZero():
		return "waits for its replacement"
	}
	return "waits for a slot in the budget"
}

// closing returns the notice that ends a subject's Events. Without it, an outdated one would show for an hour.
func closing(on subject, about corev1.ObjectReference, l *ledger.Ledger, c *snapshot.Cluster) notice {
	if about.Namespace != "" {
		return normal(unblocked, "Rollout %s is no longer paused because of this", on.rollout)
	}
	if l.Rollout(on.rollout) != nil && c.Node(about.Name).Labels[mark.TargetKey(on.rollout)] != "" {
		return normal(unblocked, "Rollout %s neither holds this node nor is paused on it, and will come back to it", on.rollout)
	}
	return normal(released, "Rollout %s has let go of this node", on.rollout)
}

func normal(reason, format string, args ...any) notice {
	return notice{corev1.EventTypeNormal, reason, text.Terminal(fmt.Sprintf(format, args...))}
}

func warning(rollout string, p status.Pause) notice {
	return notice{corev1.EventTypeWarning, string(p.Reason), text.Terminal(fmt.Sprintf("Rollout %s is paused on this node: %s. For the remedies, run: %s",
		rollout, text.Clip(p.Message, 400), render.Command("status", []string{rollout})))}
}
