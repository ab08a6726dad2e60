package karpenter

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/pool"
)

func TestAPoolsImageIsKnownOnlyFromAMachineThatHasNotDrifted(t *testing.T) {
	np := &nodePool{}
	np.Annotations = map[string]string{hashAnnotation: "42"}
	drifted := pool.Machine{Drift: "AMIDrift", Source: source(np.Annotations, "ami-old")}
	current := pool.Machine{Source: source(np.Annotations, "ami-new")}

	assert.Equal(t, []pool.Source{{Template: "NodePool hash 42"}}, sources(np, []pool.Machine{drifted}))
	assert.Equal(t, []pool.Source{{Template: "NodePool hash 42", Image: "ami-new"}}, sources(np, []pool.Machine{drifted, current, current}))
}
