package render

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/decide/statefulsets"
)

func TestThePlanOfAHundredSetsFitsAScreen(t *testing.T) {
	pl := statefulsets.NewPlan(spec.Spec{Kind: spec.ScaleStatefulSets, Namespace: "search"})
	for i := range 100 {
		name := fmt.Sprint("set", i)
		pl.Sets = append(pl.Sets, statefulsets.Set{Name: name, From: 3, To: 2, Through: "SolrCloud/" + name})
		pl.Steps = append(pl.Steps, statefulsets.Step{Action: "Move", Pod: name + "-1", Zone: "c"}, statefulsets.Step{Action: "Remove", Pod: name + "-2"})
	}
	shown := Screen{}.Text(SetPlan("id", pl))
	assert.LessOrEqual(t, strings.Count(shown, "\n"), planRows)
	assert.Regexp(t, `set0 +3 -> 2 +through SolrCloud/set0\n`, shown)
	assert.Regexp(t, `move +set0-1 to c\n +remove +set0-2\n`, shown)
	assert.Contains(t, shown, "and 188 more")
}
