package node

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/steptest"
)

func TestAWaitIsNamedSoonAndThenEverMoreRarely(t *testing.T) {
	reports := func(memo call.Memo, words func(second int) string) (seconds []int) {
		namer := &waitNamer{memo: memo}
		for second := range 120 {
			now := time.Time{}.Add(time.Duration(second) * time.Second)
			if namer.see(wait.Blocked(status.Blocker{Message: words(second)}), now).Report {
				var out call.NodeResult
				namer.fill(&out)
				assert.Equal(t, words(second), out.WaitingFor)
				seconds, namer = append(seconds, second), &waitNamer{began: now, memo: out.Memo}
			}
		}
		return seconds
	}
	changing := func(second int) string { return fmt.Sprint(second, " pods are not ready") }
	assert.Equal(t, []int{3}, reports(call.Memo{}, func(int) string { return "a pod is not ready" }))
	assert.Equal(t, []int{3, 6, 12, 24, 48, 78, 108}, reports(call.Memo{}, changing))
	assert.Empty(t, reports(call.Memo{Shown: "a pause"}, changing))
}

func TestALaunchNamesTheWaitForItsMachineSoThatTheNextStepNeedNot(t *testing.T) {
	s := steptest.New(t, steptest.Node("old"))
	store(t, s, replacing(ledger.Launched))
	launched, err := (&Steps{Loop: s.Loop}).Launch(t.Context(), call.NodeRequest{Rollout: steptest.Key, Hold: 1})
	require.NoError(t, err)
	require.True(t, launched.Done)
	assert.Contains(t, launched.WaitingFor, "has not joined the cluster")

	next := &waitNamer{began: s.Now(), memo: launched.Memo}
	v := next.see(begin(t, s).mustTry(t, (*task).usable), s.Now().Add(time.Minute))
	assert.False(t, v.Report)
	assert.Equal(t, launched.WaitingFor, next.words)
}
