package node

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/lab/steptest"
)

func TestSettleSaysWhetherAVolumeIsLeftToDetach(t *testing.T) {
	for detached, volumes := range map[bool][]corev1.AttachedVolume{true: nil, false: {{Name: "data"}}} {
		s := steptest.New(t, steptest.Node("old", func(n *corev1.Node) { n.Status.VolumesAttached = volumes }), steptest.Node("new"))
		store(t, s, replacing(ledger.Cordoned))
		result, err := (&Steps{Loop: s.Loop}).Settle(t.Context(), call.NodeRequest{Rollout: steptest.Key, Hold: 1})
		require.NoError(t, err)
		assert.True(t, result.Done)
		assert.Equal(t, detached, result.Detached)
	}
}
