package roster

import (
	"testing"

	"github.com/stretchr/testify/assert"
	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
)

func TestARolloutThatTemporalHasPausedHasNotEnded(t *testing.T) {
	st := Recorded(&workflowpb.WorkflowExecutionInfo{Status: enumspb.WORKFLOW_EXECUTION_STATUS_PAUSED})
	assert.False(t, st.Phase.Final(), st.Phase)
}

func TestATaskQueueStaysTextInAQuery(t *testing.T) {
	assert.Equal(t, `WorkflowType IN ('ReplaceNodes', 'ScaleDownNodes', 'EvacuateZone', 'ScaleStatefulSets') AND TaskQueue = 'a\\\' OR \'1'`,
		rolloutQuery(`a\' OR '1`))
}
