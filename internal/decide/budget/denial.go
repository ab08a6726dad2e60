package budget

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
)

// Lack is what a budget has run out of.
type Lack int

// What can run out.
const (
	Slots Lack = iota
	Surge
	Zones
)

// Denial is a budget's reason for saying no.
type Denial struct {
	Lack Lack
	// Own is set when the rollout's own holds use the budget. That is work in progress, and no pause.
	Own bool

	account *Account
	// reopens is when a policy budget's window ends, if it has one.
	reopens time.Time
}

func (b *Board) deny(lack Lack, a *Account, r *ledger.Rollout) *Denial {
	d := &Denial{Lack: lack, account: a, Own: a.shares[r].holds > 0 && a.Limit > a.foreign}
	if limit, _ := a.SurgeLimit(); lack == Surge {
		d.Own = a.shares[r].holds+a.shares[r].surge > 0 && limit > 0
	}
	for _, budget := range b.facts.Policy.Budgets {
		if budget.Name == a.Policy {
			d.reopens, _ = budget.NextChange(b.facts.Now)
		}
	}
	return d
}

// Blocker words a denial of slots or surge for an operator.
func (d *Denial) Blocker() status.Blocker {
	if d.Lack == Surge {
		return d.surgeBlocker()
	}
	a := d.account
	b := status.Blocker{Reason: status.BudgetExhausted, Objects: a.objects(), Wait: a.Limit > 0}
	b.Message = fmt.Sprintf("%s allows %d of %s to be disrupted (maxDisrupted: %s)", a.title(), a.Limit, text.Count(a.Size, "node"), a.MaxDisrupted)
	if a.Limit > 0 {
		holders := make([]string, len(a.Holders))
		for i, h := range a.Holders {
			holders[i] = h.Node + " is " + h.Cause
			if h.Rollout != "" {
				holders[i] += " by " + h.Rollout
			}
		}
		if len(holders) == 0 {
			holders = []string{"its slots are promised to nodes that have waited longer"}
		}
		b.Message += ", and " + text.List(holders, 4)
		b.Remedies = append(b.Remedies, status.Fix("bring those nodes back, or wait for them"))
	}
	raised := intstr.FromInt(max(a.Limit, a.Disrupted) + 1)
	return d.withRemedy(b, "allow more nodes to be disrupted", status.BudgetChange{MaxDisrupted: &raised})
}

func (d *Denial) surgeBlocker() status.Blocker {
	a := d.account
	limit, _ := a.SurgeLimit()
	b := status.Blocker{Reason: status.SurgeLimit, Objects: a.objects(), Wait: limit > 0, Manual: limit == 0 && a.Policy == ""}
	b.Message = fmt.Sprintf("%s allows %s (maxSurge: %s)", a.title(), text.Count(limit, "extra node"), a.MaxSurge)
	if limit == 0 {
		b.Message += ", so no replacement can be launched"
	} else {
		b.Message += fmt.Sprintf(", and other rollouts use %d", a.Surge)
	}
	raised := intstr.FromInt(max(limit, a.Surge) + 1)
	return d.withRemedy(b, "allow "+text.Count(raised.IntValue(), "extra node"), status.BudgetChange{MaxSurge: &raised})
}

// withRemedy adds the way to raise the limit. A signal can raise only the rollout's own.
func (d *Denial) withRemedy(b status.Blocker, raise string, change status.BudgetChange) status.Blocker {
	if d.account.Policy == "" {
		b.Remedies = append(b.Remedies, status.ResumeWith(raise, change))
		return b
	}
	if !d.reopens.IsZero() {
		until := d.reopens.UTC().Format(time.RFC3339)
		b.Message += "; its window ends at " + until
		b.Remedies = append(b.Remedies, status.Fix("wait until "+until))
	}
	b.Remedies = append(b.Remedies, status.Fix("have the cluster's owner change the budget in the policy"))
	return b
}

func (a *Account) title() string {
	if a.Policy == "" {
		return "the rollout's budget"
	}
	return "the policy's budget " + a.Policy
}

func (a *Account) objects() []string {
	if a.Policy == "" {
		return nil
	}
	return []string{"budget/" + a.Policy}
}
