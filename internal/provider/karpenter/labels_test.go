package karpenter

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestADriftedClaimNamesTheLabelsThatItsTemplateNoLongerGives(t *testing.T) {
	np := testPool(t, `template: {metadata: {labels: {team: a, tier: gold}}, spec: {requirements: [{key: disk, operator: In, values: [ssd, hdd]}]}}`)
	c := running("old", "a", "4")
	c.Status.Conditions = append(c.Status.Conditions, metav1.Condition{Type: "Drifted", Status: metav1.ConditionTrue, Reason: "NodePoolDrifted"})
	maps.Copy(c.Labels, map[string]string{
		"team": "a", "disk": "ssd", "karpenter.k8s.aws/instance-cpu": "4", poolLabel: "web", "beta.kubernetes.io/os": "linux",
		"tier": "silver", "example.com/removed": "true", "node-role.kubernetes.io/ci": "",
	})

	state := describe(np, []*nodeClaim{c}, now)

	assert.Equal(t, []string{"example.com/removed", "node-role.kubernetes.io/ci", "tier"}, state.StaleLabels["old"])
	assert.Equal(t, map[string]string{"team": "a", "tier": "gold"}, state.Labels)
}
