package render

import (
	"fmt"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/budget"
)

// Budgets is the state of every node budget. Its JSON is a public contract.
type Budgets struct {
	Freeze *ledger.Note `json:"freeze,omitempty"`
	// PolicyError says why the policy cannot be read, which leaves no slot free.
	PolicyError string          `json:"policyError,omitempty"`
	Policy      []PolicyBudget  `json:"policy"`
	Rollouts    []RolloutBudget `json:"rollouts"`
}

// PolicyBudget is one of the policy's budgets.
type PolicyBudget struct {
	*budget.Account
	NodeSelector string      `json:"nodeSelector,omitempty"`
	Kinds        []spec.Kind `json:"kinds,omitempty"`
	Active       bool        `json:"active"`
	// NextChange is when its window next opens or closes, in its own time zone.
	NextChange time.Time `json:"nextChange,omitzero"`
}

// RolloutBudget is an open rollout's own budget.
type RolloutBudget struct {
	ID string `json:"id"`
	*budget.Account
}

// CountBudgets does the arithmetic. With a policyErr, the facts must have an empty policy.
func CountBudgets(f budget.Facts, policyErr error) Budgets {
	board := budget.NewBoard(f)
	b := Budgets{Freeze: f.Ledger.Freeze, Policy: []PolicyBudget{}, Rollouts: []RolloutBudget{}}
	for _, rule := range f.Policy.Budgets {
		next, _ := rule.NextChange(f.Now)
		b.Policy = append(b.Policy, PolicyBudget{
			Account: board.Account(rule), NodeSelector: rule.NodeSelector.String(), Kinds: rule.Kinds,
			Active: rule.Active(f.Now), NextChange: next,
		})
	}
	for _, r := range f.Ledger.Rollouts {
		if r.Spec.Kind.OnNodes() {
			b.Rollouts = append(b.Rollouts, RolloutBudget{r.ID, board.Accounts(r)[0]})
		}
	}
	if policyErr != nil {
		b.PolicyError = policyErr.Error()
		for _, r := range b.Rollouts {
			r.Free = 0
		}
	}
	return b
}

// Page shows the budgets. policyName says where the policy was looked for.
func (b Budgets) Page(policyName string) Page {
	var p Page
	if b.Freeze != nil {
		p.add(0, bad, "%s", Frozen(b.Freeze))
		p.command(4, Command("unfreeze", nil))
		p.gap()
	}
	switch {
	case b.PolicyError != "":
		p.add(0, bad, "Misconfigured, so no slot is free: %s", b.PolicyError)
	case len(b.Policy) == 0:
		p.add(0, plain, "The policy (ConfigMap %s) sets no budget.", policyName)
	}
	for _, rule := range b.Policy {
		p.add(0, strong, "Policy budget %s: %s", rule.Policy, rule.window())
		if rule.NodeSelector != "" {
			p.add(2, plain, "covers the nodes with %s", rule.NodeSelector)
		}
		if len(rule.Kinds) > 0 {
			p.add(2, plain, "limits %s", text.List(rule.Kinds, len(rule.Kinds)))
		}
		p.account(rule.Account)
	}
	p.gap()
	if len(b.Rollouts) == 0 {
		p.add(0, plain, "No node rollout is open.")
	}
	for _, r := range b.Rollouts {
		p.add(0, strong, "Rollout %s", r.ID)
		p.account(r.Account)
	}
	return p
}

// Frozen describes a freeze.
func Frozen(note *ledger.Note) string {
	return "Frozen since " + note.At.UTC().Format(time.RFC3339) + note.Attribution()
}

func (b PolicyBudget) window() string {
	words := "active"
	if !b.Active {
		words = "not active"
	}
	if !b.NextChange.IsZero() {
		words += " until " + b.NextChange.Format("Mon 2006-01-02 15:04 MST")
	}
	return words
}

func (p *Page) account(a *budget.Account) {
	p.add(2, plain, "maxDisrupted %s of %s allows %d; %d disrupted; %d free", a.MaxDisrupted, text.Count(a.Size, "node"), a.Limit, a.Disrupted, a.Free)
	// Those that rollouts hold come first, so that a wide outage cannot push them off the list.
	var held, others [][]string
	for _, h := range a.Holders {
		if h.Rollout != "" {
			held = append(held, []string{h.Node, fmt.Sprintf("%s by %s", h.Cause, h.Rollout)})
		} else {
			others = append(others, []string{h.Node, h.Cause})
		}
	}
	rows := first(slices.Concat(held, others), details[0].nodes)
	p.table(4, rows)
	p.more(4, len(a.Holders)-len(rows))
	if limit, limited := a.SurgeLimit(); limited {
		p.add(2, plain, "maxSurge %s allows %d; %d in use", a.MaxSurge, limit, a.Surge)
	}
}
