package labtest

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int

	t       testing.TB
	command string
}

// String shows the command and all that it printed.
func (r Result) String() string {
	return fmt.Sprintf("%s ended with %d\nstdout:\n%s\nstderr:\n%s", r.command, r.Code, r.Stdout, r.Stderr)
}

// Exits fails the test unless the command ended with this code.
func (r Result) Exits(code int) Result {
	r.t.Helper()
	require.Equal(r.t, code, r.Code, "%s", r)
	return r
}

// OK fails the test unless the command succeeded, and returns its standard output.
func (r Result) OK() string {
	r.t.Helper()
	return r.Exits(0).Stdout
}

// Tidegate runs tidegate as the cluster's administrator.
func (l *Lab) Tidegate(args ...string) Result {
	l.t.Helper()
	return l.Run(l.Command("tidegate", args...))
}

// TemporalCLI runs temporal.
func (l *Lab) TemporalCLI(args ...string) Result {
	l.t.Helper()
	return l.Run(l.Command("temporal", args...))
}

// Kubectl runs kubectl as the cluster's administrator.
func (l *Lab) Kubectl(args ...string) Result {
	l.t.Helper()
	return l.Run(l.Command("kubectl", args...))
}

// Pipe runs tidegate or one of the lab's tools with text on its standard input.
func (l *Lab) Pipe(stdin, program string, args ...string) Result {
	l.t.Helper()
	command := l.Command(program, args...)
	command.Stdin = strings.NewReader(stdin)
	return l.Run(command)
}

// Command prepares tidegate or one of the lab's tools to run in Dir, with only the lab's environment.
// A variable that is appended to its Env wins.
func (l *Lab) Command(program string, args ...string) *exec.Cmd {
	l.t.Helper()
	path := filepath.Join(process.tools, program)
	if program == "tidegate" {
		require.NoError(l.t, process.build())
		path = process.program()
	}
	command := exec.CommandContext(l.Context(), path, args...)
	command.Dir, command.Env = l.Dir, append(l.Env(), "HOME="+l.Dir)
	return command
}

// Run runs a command to its end. One that outlasts the lab's patience fails the test.
func (l *Lab) Run(command *exec.Cmd) Result {
	l.t.Helper()
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	result := Result{
		Stdout: stdout.String(), Stderr: stderr.String(), Code: command.ProcessState.ExitCode(),
		t: l.t, command: command.String(),
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || !exit.Exited() {
		require.NoError(l.t, err, "%s", result)
	}
	return result
}
