package spec_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
)

type signalCase struct {
	name       status.Signal
	data, want string
}

// An empty want means the data itself.
var accepted = []signalCase{
	{"pause", ``, `{}`},
	{"abort", `null`, `{}`},
	{"restore", `{"reason": "over", "by": "ops", "requestId": "r1"}`, ``},
	{"resume", `{"budget": {}}`, `{}`},
	{"resume", `{"budget": {"maxSurge": "3"}}`, `{"budget": {"maxSurge": 3}}`},
	{"resume", `{"budget": {"maxDisrupted": "20%", "maxSurge": 0, "maxZones": 2}}`, ``},
	{"resume", `{"budget": {"maxSurge": -1, "maxUnavailable": 0, "raiseSurge": false}}`, ``},
	{"resume", `{"startFirst": "always"}`, `{"startFirst": "Always"}`},
	{"approve", `{"pause": "p3"}`, ``},
	{"approve", `{"pauses": ["p3", "n1p2"]}`, ``},
	{"skip", `{"node": "ip-10-0-4-7.ec2.internal"}`, ``},
	{"force", `{"pod": "db/pg-1", "reason": "agreed"}`, ``},
}

func TestSignalPayloadsAreDecoded(t *testing.T) {
	for _, c := range accepted {
		payload, err := spec.DecodeSignal(c.name, []byte(c.data))
		require.NoError(t, err, c.data)
		assert.JSONEq(t, cmp.Or(c.want, c.data), encode(t, payload))
	}
}

var rejected = []signalCase{
	{"resum", ``, `unknown signal "resum"; did you mean "resume"?`},
	{"approve", ``, `pause: is required for approve`},
	{"approve", `{"pause": ""}`, `pause: is empty`},
	{"approve", `{"pauses": []}`, `pause: is required for approve, unless pauses lists some`},
	{"approve", `{"pause": "p1", "pauses": ["p2"]}`, `cannot be given together with pause`},
	{"approve", `"p3"`, `expected fields`},
	{"resume", `{"pause": "p3"}`, `pause: is a field of approve, not of resume`},
	{"resume", `{"budget": {"maxDisrupted": 0}}`, `no node could ever be disrupted`},
	{"resume", `{"budget": {"maxUnavailable": "5%"}}`, `must be a count of pods`},
	{"resume", `{"startFirst": "Allways"}`, `did you mean "Always"?`},
	{"skip", `{"nodes": "a"}`, `did you mean "node"?`},
	{"force", `{"pod": "pg-1", "reason": "r"}`, `pod: expected NAMESPACE/NAME, not "pg-1"`},
	{"force", `{"pod": "db/pg-1", "reason": " "}`, `reason: is required for force`},
	{"pause", `{"reason": "` + strings.Repeat("x", 1001) + `"}`, `the limit is 1000`},
	{"pause", strings.Repeat(" ", 16<<10+1), `limit of 16 KiB`},
}

func TestAMalformedSignalIsRejectedWithItsCause(t *testing.T) {
	for _, c := range rejected {
		_, err := spec.DecodeSignal(c.name, []byte(c.data))
		assert.ErrorContains(t, err, c.want)
	}
}

func TestARejectionKeepsOnlyTheRequestID(t *testing.T) {
	payload, err := spec.DecodeSignal("skip", []byte(`{"node": "No Such", "requestId": "r1"}`))
	require.Error(t, err)
	assert.Equal(t, status.Payload{RequestID: "r1"}, payload)
}

func resume(t *testing.T, s spec.Spec, budget string) (spec.Spec, error) {
	t.Helper()
	payload, err := spec.DecodeSignal(status.SignalResume, []byte(`{"budget": `+budget+`}`))
	require.NoError(t, err)
	return s.WithBudget(*payload.Budget)
}

func TestResumeChangesOnlyTheFieldsItGives(t *testing.T) {
	s, err := resume(t, decode(t, replace+"budget: {maxZones: 1}"), `{"maxDisrupted": 3}`)
	require.NoError(t, err)
	assert.Equal(t, decode(t, replace+"budget: {maxZones: 1, maxDisrupted: 3, maxSurge: 10%}"), s)

	s, err = resume(t, decode(t, scaleSets+"budget: {raiseSurge: true}"), `{"maxUnavailable": 0, "raiseSurge": false}`)
	require.NoError(t, err)
	assert.Equal(t, decode(t, scaleSets+"budget: {maxUnavailable: 0}"), s)
}

func TestResumeCannotSetABudgetThatASpecCouldNot(t *testing.T) {
	for _, c := range []struct{ spec, budget, want string }{
		{replace, `{"maxSurge": -1}`, "budget.maxSurge: must not be negative; only StatefulSets can have an unlimited surge"},
		{replace, `{"raiseSurge": true}`, "budget.raiseSurge: is a field of ScaleStatefulSets, not of ReplaceNodes"},
		{scaleSets, `{"maxSurge": "5%"}`, "budget.maxSurge: must be a count of pods, not a percentage"},
	} {
		_, err := resume(t, decode(t, c.spec), c.budget)
		assert.EqualError(t, err, c.want)
	}
}

func TestStartFirstChangesOnlyARolloutThatDrainsNodes(t *testing.T) {
	changed, err := decode(t, evacuate).WithStartFirst(spec.StartFirstNever)
	require.NoError(t, err)
	assert.Equal(t, spec.StartFirstNever, changed.StartFirst)

	_, err = decode(t, scaleSets).WithStartFirst(spec.StartFirstAlways)
	assert.ErrorContains(t, err, "not of ScaleStatefulSets")
}

func TestASpecStoredWithoutStartFirstIsTheSameWorkAsAuto(t *testing.T) {
	stored := decode(t, replace)
	stored.StartFirst = ""
	assert.True(t, stored.Equal(decode(t, replace)))
	assert.False(t, stored.Equal(decode(t, replace+"startFirst: Never")))
}
