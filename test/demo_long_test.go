//go:build long

package test_test

import (
	"bufio"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheOtherDemosEndAsTheySay(t *testing.T) {
	for scenario, shown := range map[string][]string{
		"evacuate":  {"PodsUnschedulable", "--respread", "Fenced", "$ tidegate restore", "Completed"},
		"skew":      {"stand-in", "ZoneSkew", "3/3/0", "$ tidegate approve", "Completed", "all 600 documents"},
		"bad-image": {"kept as the way back", "NewNodesUnhealthy", "$ tidegate abort", "known bad image"},
		"rename":    {"stand-in", "SurgeLimit", "finishes is 1", "$ tidegate resume", "Completed", "all 600 documents"},
	} {
		t.Run(scenario, func(t *testing.T) { requireDemo(t, scenario, shown...) })
	}
}

func TestAnUnknownDemoNamesTheKnownOnes(t *testing.T) {
	command, _ := makeDemo(t, "SCENARIO=drain")
	output, err := command.CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), `there is no scenario "drain"; there are replace, evacuate, skew, rename and bad-image`)
}

// demoUntil runs make demo until it prints a line that has these words, and returns what it has printed.
// interrupt does what Ctrl-C does, checks that no file is left, and returns the rest.
func demoUntil(t *testing.T, words string, variables ...string) (shown string, interrupt func() string) {
	t.Helper()
	command, temporary := makeDemo(t, variables...)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := command.StdoutPipe()
	require.NoError(t, err)
	command.Stderr = command.Stdout
	require.NoError(t, command.Start())
	output := bufio.NewReader(pipe)
	stop := func() (rest []byte) {
		if command.ProcessState == nil {
			assert.NoError(t, syscall.Kill(-command.Process.Pid, syscall.SIGINT))
			rest, _ = io.ReadAll(output)
			_ = command.Wait() // make dies of the signal, whatever the demo returns
		}
		return rest
	}
	t.Cleanup(func() { stop() })
	for !strings.Contains(shown, words) {
		line, err := output.ReadString('\n')
		shown += line
		require.NoError(t, err, shown)
	}
	return shown, func() string {
		rest := stop()
		requireEmptyDirectory(t, temporary)
		return string(rest)
	}
}

func TestAPausedDemoCanBeFinishedWithTheCommandsThatItOffers(t *testing.T) {
	shown, interrupt := demoUntil(t, "tidegate-lab referee", "PAUSE=1")
	ui := regexp.MustCompile(`Temporal UI: (\S+)`).FindStringSubmatch(shown)[1]
	response, err := http.Get(ui)
	require.NoError(t, err)
	response.Body.Close()
	assert.Equal(t, http.StatusOK, response.StatusCode)

	_, commands, _ := strings.Cut(shown, "In another shell:\n")
	output, err := exec.CommandContext(t.Context(), "sh", "-ec", commands).CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Contains(t, string(output), "replace-web: Completed")
	assert.Contains(t, string(output), `"violations": []`)

	assert.NotContains(t, interrupt(), "tidegate-lab:")
	_, err = http.Get(ui)
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)
}

func TestAnInterruptedDemoCleansUp(t *testing.T) {
	_, interrupt := demoUntil(t, "accepted resume")
	assert.Contains(t, interrupt(), "the demo was interrupted")
}
