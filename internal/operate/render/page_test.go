package render

import (
	"errors"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

func TestOtherPeoplesTextStaysText(t *testing.T) {
	const odd = "x\x1b[2J\nFORGED\r\u202e\u009b%d"
	pause := status.Blocker{Reason: odd, Node: odd, Message: odd, Remedies: []status.Remedy{status.Fix(odd), status.Skip(odd)}}.Pause(odd, now)
	st := status.Status{
		ID: odd, Kind: odd, Phase: odd, Message: odd, Pauses: []status.Pause{pause},
		Nodes:   []status.Node{{Name: odd, Zone: odd, Step: odd}},
		Signals: []status.SignalRecord{{Name: odd, Cause: odd, Input: status.Payload{By: odd, Reason: odd}}},
		Staying: []status.Staying{{Pod: odd, Reason: odd}},
	}
	account := &budget.Account{Policy: odd, Holders: []budget.Holder{{Node: odd, Cause: odd, Rollout: odd}}}
	for name, page := range map[string]Page{
		"status":  Screen{}.Status(st, now),
		"changes": Changes(status.Status{}, st, now),
		"list":    List([]status.Status{st}, now),
		"line":    Line("%v", errors.New(odd)),
		"plan": Plan(odd, &nodes.Plan{
			Spec: decode(t, replaceWeb), Nodes: []nodes.Node{{Name: odd, Drift: odd}}, Zones: []nodes.Zone{{Name: odd}},
			Blockers: st.Pauses, Warnings: []nodes.Remark{{Object: odd, Message: odd}},
		}),
		"budgets": Budgets{
			Freeze: &ledger.Note{By: odd, Reason: odd}, PolicyError: odd,
			Policy: []PolicyBudget{{Account: account}}, Rollouts: []RolloutBudget{{odd, account}},
		}.Page(odd),
	} {
		shown := Screen{}.Text(page)
		assert.Contains(t, shown, `x\x1b[2J FORGED \u202e\u009b%d`, name)
		assert.NotContains(t, shown, "\nFORGED", name)
		assert.False(t, strings.ContainsFunc(shown, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }), "%s: %q", name, shown)
	}
}

func TestRemediesAreCommandsThatAreSafeToPaste(t *testing.T) {
	change := status.BudgetChange{
		MaxDisrupted: new(intstr.FromString("20%")), MaxSurge: new(intstr.FromInt(3)), MaxZones: new(1), MaxUnavailable: new(-1), RaiseSurge: new(false),
	}
	force := status.Remedy{Signal: status.SignalForce, Input: &status.Payload{Pod: "db/pg-1"}}
	for want, got := range map[string]string{
		`tidegate abort 'it'\''s $(x); y'`:          signalCommand("it's $(x); y", status.Abort("")),
		`tidegate force web db/pg-1 --reason WHY`:   signalCommand("web", force),
		`tidegate force --reason WHY -- -w db/pg-1`: signalCommand("-w", force),
		`tidegate resume web --max-disrupted 20% --max-surge 3 --max-zones 1 --max-unavailable -1 --raise-surge=false`: signalCommand("web", status.ResumeWith("", change)),
	} {
		assert.Equal(t, want, got)
	}
}

func TestATerminalWrapsProseButNotCommands(t *testing.T) {
	var p Page
	p.add(2, bad, "one two 三三三 four")
	p.command(2, "tidegate skip web node-c")
	assert.Equal(t, "  one two\n    三三三 four\n  tidegate skip web node-c\n", Screen{Width: 15}.Text(p))
	assert.Equal(t, "  \x1b[1;31mone two 三三三 four\x1b[0m\n", Screen{Width: 80, Colour: true}.Text(p[:1]))
}

func TestLiveViewGoesBackOverExactlyWhatItDrew(t *testing.T) {
	screen := Screen{Width: 10, Height: 5}
	p := Line("title")
	p.command(0, strings.Repeat("x", 11))
	var live Live
	assert.Equal(t, "title\nxxxxxxxxxxx\n", live.Frame(screen, p))
	assert.Empty(t, live.Frame(screen, p), "nothing has changed")
	assert.Equal(t, "\r\x1b[3A\x1b[Jaaaaaaaa\n  bbbbbbbb\n  cccccccc\nand more\n",
		live.Frame(screen, Line("aaaaaaaa bbbbbbbb cccccccc dddddddd eeeeeeee")), "the last row is kept for the cursor")
	assert.Equal(t, "\r\x1b[4A\x1b[Jend\n", live.Frame(screen, Line("end")))
}
