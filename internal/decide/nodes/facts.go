// Package nodes decides what a node rollout does next. The workflows obey it step by step, and
// Build runs the same decisions to the end for a preview.
package nodes

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/eviction"
)

// Facts are everything that a decision may depend on. They serve one goroutine and one moment.
type Facts struct {
	budget.Facts
	// ZonesErr is set when zone state is configured and cannot be read.
	ZonesErr error
	// Failing has the words of each of the policy's checks that does not pass.
	Failing map[string]string
	// WebhookErr is set when a rollout needs the webhook and it does not answer.
	WebhookErr error

	// labelEvidence is filled as pools are asked about.
	labelEvidence map[*pool.State]*labelEvidence
}

// machine is a pool.Machine with the state of its pool.
type machine struct {
	pool.Machine
	state *pool.State
}

func (m machine) alive() bool { return m.state != nil && m.Phase != pool.Terminating }

// machineOf finds a node's machine. A node of no known pool has a nil state.
func (f *Facts) machineOf(node *corev1.Node) machine {
	for _, state := range f.Pools {
		if m, found := state.MachineByProviderID(node.Spec.ProviderID); found {
			return machine{m, state}
		}
	}
	return machine{}
}

// Node returns the node of one of a pool's machines, or nil if it has not joined or is gone.
func (f *Facts) Node(m ledger.Machine) *corev1.Node {
	if state := f.Pools[m.Pool]; state != nil {
		if found, ok := state.Machine(m.ID); ok {
			return f.Cluster.NodeByProviderID(found.ProviderID)
		}
	}
	return nil
}

// Held returns a hold's node, or nil if it is gone or another node has taken its name.
func (f *Facts) Held(h *ledger.Hold) *corev1.Node {
	if node := f.Cluster.Node(h.Node); node != nil && node.UID == h.UID {
		return node
	}
	return nil
}

// Rules returns the rules by which a rollout judges pods.
func (f *Facts) Rules(r *ledger.Rollout) eviction.Rules {
	return eviction.Rules{Cluster: f.Cluster, Policy: f.Policy, Rollout: r, Now: f.Now}
}

// evacuating reports whether the rollout is leaving a zone, and has not been told to restore.
func evacuating(r *ledger.Rollout) bool {
	return r.Spec.Kind.LeavesZone() && r.Stage != ledger.Restoring
}

// Frozen returns the blocker of a freeze, or nil if there is none.
func Frozen(l *ledger.Ledger) *status.Blocker {
	if l.Freeze == nil {
		return nil
	}
	return &status.Blocker{
		Reason: status.Frozen, Message: "every rollout is frozen" + l.Freeze.Attribution(),
		Remedies: []status.Remedy{status.Fix("run tidegate unfreeze")},
	}
}

// Halt returns what stops every launch, cordon, eviction and termination of a rollout, or nil.
func (f *Facts) Halt(r *ledger.Rollout) *status.Blocker {
	switch {
	case f.Ledger.Freeze != nil:
		return Frozen(f.Ledger)
	case r.Paused != nil:
		return &status.Blocker{
			Reason: status.Requested, Message: "the rollout was paused" + r.Paused.Attribution(), Manual: true,
			Remedies: []status.Remedy{status.Resume("go on")},
		}
	case r.Alarmed():
		return alarmBlocker(r)
	case evacuating(r):
		return nil
	case f.ZonesErr != nil:
		return &status.Blocker{
			Reason: status.ZoneImpaired, Message: "a zone may be impaired, and that cannot be checked: " + f.ZonesErr.Error(),
			Remedies: []status.Remedy{status.Fix("restore the worker's access to zonal shift")},
		}
	case len(f.Impaired) > 0 && f.Policy.Zones.OnImpaired != policy.PauseAffected:
		return f.impaired(slices.Min(slices.Collect(maps.Keys(f.Impaired))), "no work goes on anywhere")
	}
	return nil
}

func (f *Facts) impaired(zone, effect string) *status.Blocker {
	return &status.Blocker{
		Reason: status.ZoneImpaired, Objects: []string{"zone/" + zone},
		Message:  fmt.Sprintf("%s is impaired (%s), so %s", zone, f.Impaired[zone], effect),
		Remedies: []status.Remedy{status.Fix("wait for the shift to end")},
	}
}

// Closed returns why nothing may be launched in a zone, or disrupted there but by its evacuation.
func (f *Facts) Closed(zone string) *status.Blocker {
	if f.Impaired[zone] != "" {
		return f.impaired(zone, "work that needs it waits")
	}
	if r := f.Ledger.Fenced(zone); r != nil {
		return &status.Blocker{
			Reason: status.ZoneImpaired, Objects: []string{"zone/" + zone},
			Message:  fmt.Sprintf("%s is fenced by the evacuation %s, so work that needs it waits", zone, r.ID),
			Remedies: []status.Remedy{status.Fix("run tidegate restore " + text.Shell(r.ID))},
		}
	}
	return nil
}

// Contested returns what keeps a rollout from disrupting a node of this pool and zone, or nil.
func (f *Facts) Contested(r *ledger.Rollout, ref pool.Ref, zone string) *status.Blocker {
	if evacuating(r) {
		return nil // It ends no machine, so it races with no other controller.
	}
	if b := f.Closed(zone); b != nil {
		return b
	}
	state := f.Pools[ref]
	// An OnDemand pool leaves alone what a restore removes: the nodes that it has shielded, or their replacements, unless those have drifted since.
	shielded := state != nil && state.OnDemand && r.Stage == ledger.Restoring
	if state != nil && len(state.Rivals) > 0 && !shielded {
		return &status.Blocker{
			Reason: status.CompetingController, Objects: []string{string(ref)},
			Message: state.Rivals[0].Message, Remedies: []status.Remedy{status.FixBy(state.Rivals[0].Remedy)},
		}
	}
	return f.SizeContested(state)
}

// Checks returns a blocker for each check that applies to something with these labels, and fails.
func (f *Facts) Checks(s spec.Spec, labels map[string]string) []status.Blocker {
	checks, err := f.Policy.ChecksFor(s.Checks, labels)
	if err != nil {
		return []status.Blocker{{
			Reason: status.Misconfigured, Message: err.Error(), Remedies: []status.Remedy{status.Fix("put the check back in the policy")},
		}}
	}
	var blockers []status.Blocker
	for _, c := range checks {
		if words, failing := f.Failing[c.Name]; failing {
			blockers = append(blockers, status.Blocker{
				Reason: status.CheckFailed, Objects: []string{"check/" + c.Name}, Message: words,
				Remedies: []status.Remedy{status.Fix("mend what the check watches")},
			})
		}
	}
	return blockers
}
