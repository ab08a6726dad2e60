package spec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/tidegate/tidegate/internal/api/input"
)

const maxStages = 20

// Stage is a batch of nodes that must finish, soak and be approved before any other starts.
type Stage struct {
	// Nodes is how many are done at the end of the stage, those of earlier stages included: a count, or a percentage of
	// the rollout's targets. The default is 1.
	Nodes Amount `json:"nodes,omitzero"`
	// Soak is how long the new nodes and the checks must then stay healthy.
	Soak Duration `json:"soak,omitempty"`
	// Approval waits for a person's approve signal after the soak.
	Approval bool `json:"approval,omitempty"`
}

// Waits reports whether the rollout stops after the stage's nodes, for a soak or an approval.
func (s Stage) Waits() bool { return s.Soak > 0 || s.Approval }

// Canary is a rollout's first stages, in order. A single stage is written without brackets.
type Canary []Stage

// TakesOneMapping lets the decoder read a single stage.
func (Canary) TakesOneMapping() {}

// MarshalJSON implements json.Marshaler.
func (c Canary) MarshalJSON() ([]byte, error) {
	if len(c) == 1 {
		return json.Marshal(c[0])
	}
	return json.Marshal([]Stage(c))
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Canary) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("{")) {
		*c = make(Canary, 1)
		return json.Unmarshal(data, &(*c)[0])
	}
	return json.Unmarshal(data, (*[]Stage)(c))
}

// validate gives each stage its default size, and refuses a list that could not grow whatever the number of targets.
func (c Canary) validate(doc input.Doc) error {
	switch {
	case doc.Has("canary") && len(c) == 0:
		return doc.Errorf("canary", "must list at least one stage")
	case len(c) > maxStages:
		return doc.Errorf("canary", "has %d stages; the limit is %d", len(c), maxStages)
	}
	for i := range c {
		path := fmt.Sprintf("canary[%d]", i)
		if !doc.Has(path) {
			path = "canary"
		}
		c[i].Nodes = cmp.Or(c[i].Nodes, Count(1))
		size := c[i].Nodes
		if size.value < 1 {
			return doc.Errorf(path+".nodes", "must be at least %s, not %s", Amount{value: 1, percent: size.percent}, size)
		}
		for _, earlier := range c[:i] {
			if noLarger(size, earlier.Nodes) {
				return doc.Errorf(path+".nodes", "%s is no more than the %s of an earlier stage; %s", size, earlier.Nodes, growthRule)
			}
		}
	}
	return nil
}

const growthRule = "each stage counts the nodes of those before it, so the list must grow"

func noLarger(size, earlier Amount) bool {
	return earlier == Percent(100) || size == Count(1) || size.percent == earlier.percent && size.value <= earlier.value
}

// CheckGrowth refuses a mix of counts and percentages that shrinks for this many targets. Two stages may come to the
// same number, as small pools make that unavoidable.
func (c Canary) CheckGrowth(targets int) error {
	for i := 1; i < len(c); i++ {
		if size, earlier := c.Size(i, targets), c.Size(i-1, targets); size < earlier {
			return fmt.Errorf("canary[%d].nodes: %s comes to %d of the %d targets, and the stage before it to %d; %s", i, c[i].Nodes, size, targets, earlier, growthRule)
		}
	}
	return nil
}

// Size returns how many of the targets are done at the end of a stage.
func (c Canary) Size(stage, targets int) int { return min(c[stage].Nodes.Of(targets), targets) }
