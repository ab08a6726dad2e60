package render

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

func TestBudgetsShowArithmeticHoldersAndWindows(t *testing.T) {
	rules, err := policy.Parse([]byte(`budgets:
- {name: cluster, maxDisrupted: 30%}
- {name: trading, nodeSelector: pool=data, kinds: [ReplaceNodes], maxDisrupted: 0, schedule: "0 12 * * mon", duration: 8h, timeZone: Europe/Berlin}`))
	require.NoError(t, err)
	facts := budget.Facts{Cluster: snapshot.New(), Ledger: ledger.New(), Policy: rules, Now: now}
	for i := range 10 {
		facts.Cluster.Put(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i), Labels: map[string]string{"pool": "web"}},
			Spec:       corev1.NodeSpec{Unschedulable: i == 0},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		})
	}
	facts.Ledger.Freeze = &ledger.Note{By: "ops", Reason: "an incident", At: now}
	facts.Ledger.Rollouts = []*ledger.Rollout{{
		Key: ledger.Key{ID: "leave-c"}, Spec: decode(t, "{kind: EvacuateZone, zone: c, budget: {maxDisrupted: 4}}"), Stage: ledger.Active,
		Holds: []*ledger.Hold{{ID: 1, Node: "node-5", State: ledger.Cordoned, Slot: 1}},
	}}
	assert.Equal(t, `Frozen since 2026-01-05T09:00:00Z by ops: an incident
    tidegate unfreeze

Policy budget cluster: active
  maxDisrupted 30% of 10 nodes allows 3; 2 disrupted; 1 free
    node-5  held by leave-c
    node-0  cordoned
Policy budget trading: not active until Mon 2026-01-05 12:00 CET
  covers the nodes with pool=data
  limits ReplaceNodes
  maxDisrupted 0 of 0 nodes allows 0; 0 disrupted; 0 free

Rollout leave-c
  maxDisrupted 4 of 10 nodes allows 4; 2 disrupted; 2 free
    node-5  held by leave-c
    node-0  cordoned
  maxSurge 4 allows 4; 0 in use
`, Screen{}.Text(CountBudgets(facts, nil).Page("tidegate/tidegate-policy")))

	facts.Policy = &policy.Policy{}
	shown := Screen{}.Text(CountBudgets(facts, errors.New("line 2: unknown field")).Page(""))
	assert.Contains(t, shown, "Misconfigured, so no slot is free: line 2: unknown field\n")
	assert.Contains(t, shown, "2 disrupted; 0 free\n")
}
