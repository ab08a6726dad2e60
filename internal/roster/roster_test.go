package roster

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestATaskQueueStaysTextInAQuery(t *testing.T) {
	assert.Equal(t, `WorkflowType IN ('ReplaceNodes', 'ScaleDownNodes', 'EvacuateZone', 'ScaleStatefulSets') AND TaskQueue = 'a\\\' OR \'1'`,
		rolloutQuery(`a\' OR '1`))
}
