package policy_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/spec"
)

const rules = `
budgets:
- {name: cluster, maxDisrupted: 10%}
- {name: data, nodeSelector: pool=data, kinds: replacenodes, maxDisrupted: "0", maxSurge: 0, schedule: "@daily", duration: 8h}
drain: {handover: ["app=db,role=primary", app=queue], loadBalancerDelay: 30s}
checks:
- {name: kafka, requiredFor: pool=kafka, prometheus: {url: "http://u:p@metrics.test", query: up}}
- {name: errors, prometheus: {url: "http://metrics.test", query: up}}
dataServices: [{name: logs, type: opensearch, url: "https://logs.test", secret: logs-admin}]
zones: {onImpaired: pauseaffected}
allowForce: "true"
`

type labels = map[string]string

func parse(t *testing.T, data string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse([]byte(data))
	require.NoError(t, err)
	return p
}

func TestAnEmptyPolicyHasNoRulesAndTheSafeDefaults(t *testing.T) {
	for _, data := range []string{"", "# none yet\n", "zones: {}"} {
		assert.Equal(t, &policy.Policy{Zones: policy.Zones{OnImpaired: policy.PauseAll}}, parse(t, data))
	}
}

func TestSettingsAreRead(t *testing.T) {
	p := parse(t, rules)
	assert.True(t, p.AllowForce)
	assert.Equal(t, policy.PauseAffected, p.Zones.OnImpaired)
	assert.Equal(t, 30*time.Second, p.Drain.LoadBalancerDelay.Std())
	assert.True(t, p.Handover(labels{"app": "queue"}))
	assert.False(t, p.Handover(labels{"app": "db"}))

	service, err := p.DataService("logs")
	require.NoError(t, err)
	assert.Equal(t, policy.DataService{Name: "logs", Type: policy.OpenSearch, URL: "https://logs.test", Secret: "logs-admin"}, service)
}

func TestBudgetsCoverTheirNodesAndKinds(t *testing.T) {
	budgets := parse(t, rules).Budgets
	cluster, data := budgets[0], budgets[1]
	assert.True(t, cluster.Selects(nil))
	assert.True(t, cluster.AppliesTo(spec.EvacuateZone))
	assert.False(t, cluster.AppliesTo(spec.ScaleStatefulSets))
	assert.True(t, cluster.Active(time.Time{}))
	assert.True(t, cluster.MaxSurge.IsZero())

	assert.True(t, data.Selects(labels{"pool": "data"}))
	assert.False(t, data.Selects(labels{"pool": "web"}))
	assert.True(t, data.AppliesTo(spec.ReplaceNodes))
	assert.False(t, data.AppliesTo(spec.ScaleDownNodes))
	assert.Equal(t, spec.Count(0), data.MaxSurge)
}

func TestCompulsoryChecksJoinTheNamedOnes(t *testing.T) {
	p := parse(t, rules)
	for _, c := range []struct {
		named []string
		pool  string
		want  []policy.Check
	}{
		{nil, "web", nil},
		{nil, "kafka", p.Checks[:1]},
		{[]string{"errors"}, "web", p.Checks[1:]},
		{[]string{"errors", "kafka"}, "kafka", p.Checks},
	} {
		checks, err := p.ChecksFor(c.named, labels{"pool": c.pool})
		require.NoError(t, err)
		assert.Equal(t, c.want, checks)
	}
	_, err := p.ChecksFor([]string{"kafak"}, nil)
	assert.EqualError(t, err, `the policy has no check "kafak"; did you mean "kafka"?`)
}

func budgetWith(fields string) string {
	return "budgets:\n- {name: a, maxDisrupted: 1, " + fields + "}"
}

func scheduled(schedule string) string {
	return budgetWith(`duration: 1h, schedule: "` + schedule + `"`)
}

var refusals = map[string]string{
	"drain: {rules: [{action: Stay}]}":                                       `line 1: drain.rules[0]: needs a selector or namespaces`,
	"drain: {rules: [{selector: '', namespaces: ci, action: Stay}]}":         `drain.rules[0].selector: is empty`,
	"drain: {rules: [{selector: a, namespaces: [], action: Stay}]}":          `drain.rules[0].namespaces: is empty`,
	"drain: {rules: [{selector: a}]}":                                        `drain.rules[0]: needs an action (Wait, Evict or Stay) or an order`,
	"drain: {rules: [{selector: a, action: Skip}]}":                          `drain.rules[0].action: `,
	"drain: {rules: [{selector: a, action: Stay, order: 1}]}":                `drain.rules[0].order: has no effect with action Stay`,
	"drain: {rules: [{selector: a, order: last}]}":                           `drain.rules[0].order: expected a whole number`,
	"drain: {rules: [{namespaces: ['ci-*'], order: 1}]}":                     `drain.rules[0].namespaces[0]: "ci-*" is not a namespace`,
	"drain: {rules: [{selector: a, order: 1}, {selector: a, action: Wait}]}": `drain.rules[1]: "a" is listed twice`,
	"budget: []":          `line 1: unknown field "budget"; did you mean "budgets"?`,
	"budgets:\n- name: a": `line 2: budgets[0].maxDisrupted: is required`,
	"budgets:\n- {name: a, maxDisrupted: -1}":                        `line 2: budgets[0].maxDisrupted: must not be negative`,
	budgetWith("") + "\n- {name: a, maxDisrupted: 2}":                `line 3: budgets[1]: "a" is listed twice`,
	budgetWith("maxSurge: -1"):                                       `line 2: budgets[0].maxSurge: must not be negative`,
	budgetWith("kinds: ScaleStatefulSets"):                           `cannot limit ScaleStatefulSets`,
	budgetWith("nodeSelector: a in b"):                               `line 2: budgets[0].nodeSelector: expected a label selector`,
	budgetWith("duration: 1h"):                                       `line 2: budgets[0].schedule: is required with duration`,
	budgetWith(`schedule: "@daily"`):                                 `line 2: budgets[0].duration: a schedule needs a duration`,
	budgetWith(`schedule: "@daily", duration: 1h, timeZone: Berlin`): `line 2: budgets[0].timeZone: unknown time zone "Berlin"`,
	budgetWith(`schedule: "@daily", duration: 1h, timeZone: Local`):  `unknown time zone "Local"`,
	scheduled("0 0 30 2 *"):                                          `line 2: budgets[0].schedule: never starts a window`,
	scheduled("0 0 9 * * *"):                                         `expected five cron fields`,
	scheduled(", * * * *"):                                           `expected five cron fields`,
	scheduled("@every 1h"):                                           `expected five cron fields`,
	scheduled("TZ=UTC"):                                              `expected five cron fields`,
	scheduled("0 25 * * *"):                                          `above maximum (23)`,
	scheduled("0 9 * * 7"):                                           `Sunday, which is 0 or sun`,
	scheduled("0 9 * * SAT-SUN"):                                     `Sunday, which is 0 or sun`,
	`drain: {handover: [""]}`:                                        `line 1: drain.handover[0]: expected a label selector`,
	"checks:\n- {name: a, requiredFor: }":                            `line 2: checks[0].requiredFor: is empty`,
	"checks:\n- {name: a, prometheus: {url: 'http://a.test'}}":       `line 2: checks[0].prometheus.query: is required`,
}

func TestABadPolicyIsRefusedWithItsLine(t *testing.T) {
	for data, want := range refusals {
		_, err := policy.Parse([]byte(data))
		assert.ErrorContains(t, err, want)
	}
}

func TestErrorsNeverRepeatCredentials(t *testing.T) {
	for _, data := range []string{
		"checks: [{name: a, prometheus: {query: up, url: 'http://u:hunter2%@a.test'}}]",
		"checks: [{name: a, prometheus: {query: up, url: 'u:hunter2@a.test'}}]",
		"checks: [{name: a, prometheus: 'http://u:hunter2@a.test'}]",
		"checks: [{name: a, prometheus: 'u:hunter2@a.test'}]",
		"checks: [{name: a, prometheus: 'a.test/?token=hunter2'}]",
		"checks: [{name: a, prometheus: {url:http://u:hunter2@a.test}}]",
		"checks: [{name: a, prometheus: {url: http://u:x,hunter2@a.test}}]",
		"dataServices: [{name: a, type: Solr, url: 'http://u:hunter2@a.test'}]",
		"dataServices: [{name: a, type: Solr, url: 'http://a.test', secret: 'u:hunter2'}]",
		scheduled("http://u:hunter2@a.test"),
	} {
		_, err := policy.Parse([]byte(data))
		require.Error(t, err, data)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestTheFirstDrainRuleThatMatchesApplies(t *testing.T) {
	p := parse(t, `
drain:
  rules:
    - {selector: app=runner, namespaces: [ci], action: wait}
    - {selector: app=runner, order: "-5"}
    - {namespaces: ci, action: Evict}`)
	runner := labels{"app": "runner"}
	assert.Equal(t, policy.Wait, p.DrainRuleFor("ci", runner).Action)
	assert.Equal(t, p.Drain.Rules[1], p.DrainRuleFor("web", runner))
	assert.Equal(t, policy.DrainOrder(-5), p.Drain.Rules[1].Order)
	assert.Equal(t, policy.Evict, p.DrainRuleFor("ci", nil).Action)
	assert.Zero(t, p.DrainRuleFor("web", nil))
}
