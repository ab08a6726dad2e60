package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/term"

	"github.com/tidegate/tidegate/internal/api/text"
)

// exitPaused is tidegate's exit code for a paused rollout, and for a plan with blockers.
const exitPaused = 2

// tone is the parameter of an ANSI colour sequence.
type tone string

const (
	plain  tone = ""
	spoken tone = "1;34"
	typed  tone = "1"
	faint  tone = "2"
	good   tone = "1;32"
)

func wantsColour(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" && os.Getenv("NO_COLOR") == ""
}

func (s *session) print(t tone, line string) {
	if s.colour && t != plain {
		line = "\x1b[" + string(t) + "m" + line + "\x1b[0m"
	}
	s.do(func(context.Context) error {
		_, err := fmt.Fprintln(s.Out, line)
		return err
	})
}

// say tells the reader what comes next, in the form of a shell comment.
func (s *session) say(format string, args ...any) {
	s.print(spoken, "\n# "+strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "\n# "))
}

// link shows where the Temporal UI has a rollout's pauses and remedies.
func (s *session) link(id string) {
	s.do(func(ctx context.Context) error {
		run, err := s.Lab.Temporal.DescribeWorkflow(ctx, id, "")
		if err != nil {
			return fmt.Errorf("find the run of %s: %w", id, err)
		}
		s.print(spoken, fmt.Sprintf("# Temporal UI: %s/%s/%s/user-metadata", s.Lab.UI(), id, run.WorkflowExecution.RunID))
		return nil
	})
}

// run types a command that must succeed.
func (s *session) run(words ...string) { s.exits(0, words...) }

// exits types a command that must end with this code. It writes straight to the reader's terminal.
func (s *session) exits(code int, words ...string) {
	s.print(typed, "$ "+commandLine(words))
	s.execute(nil, s.Out, code, words...)
}

// excerpt types a command that must succeed, and shows only its first lines.
func (s *session) excerpt(lines int, words ...string) {
	s.print(typed, fmt.Sprintf("$ %s | head -n %d", commandLine(words), lines))
	all := s.capture(words...)
	s.print(plain, strings.Join(all[:min(lines, len(all))], "\n"))
}

// start starts the rollout whose plan has just been shown, and leaves out the plan's second showing.
func (s *session) start(spec ...string) {
	words := append(append([]string{"tidegate", "start"}, spec...), "--yes")
	s.print(typed, "$ "+commandLine(words)+" | tail -n 1")
	all := s.capture(words...)
	s.print(plain, all[len(all)-1])
}

// file writes a spec where the commands run, and shows it.
func (s *session) file(name, content string) {
	s.do(func(context.Context) error {
		return os.WriteFile(filepath.Join(s.Config.Dir, name), []byte(content+"\n"), 0o600)
	})
	s.print(typed, "$ cat "+name)
	s.print(plain, content)
}

// plan types tidegate plan, which must end with this code.
func (s *session) plan(code int, spec ...string) {
	s.exits(code, append([]string{"tidegate", "plan"}, spec...)...)
}

func (s *session) capture(words ...string) (lines []string) {
	var out strings.Builder
	s.execute(nil, &out, 0, words...)
	if s.err != nil && out.Len() > 0 {
		s.err = fmt.Errorf("%w\n%s", s.err, out.String())
	}
	return strings.Split(strings.TrimRight(out.String(), "\n"), "\n")
}

// execute runs tidegate or one of the lab's tools, with the lab's settings and none of the user's.
func (s *session) execute(in io.Reader, out io.Writer, code int, words ...string) {
	s.do(func(ctx context.Context) error {
		program := filepath.Join(s.Config.Tools, words[0])
		if words[0] == "tidegate" {
			program = s.Config.Tidegate
		}
		var complaint strings.Builder
		command := exec.CommandContext(ctx, program, words[1:]...)
		command.Dir, command.Stdin, command.Stdout, command.Stderr = s.Config.Dir, in, out, &complaint
		command.Env = append(s.Lab.Env(), "HOME="+s.Config.Dir, "TERM="+os.Getenv("TERM"), "NO_COLOR="+os.Getenv("NO_COLOR"))
		err := command.Run()
		if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || !exit.Exited()) {
			return fmt.Errorf("run %s: %w", commandLine(words), errors.Join(ctx.Err(), err))
		}
		if got := command.ProcessState.ExitCode(); got != code {
			return fmt.Errorf("expected the exit code %d of %s, but it is %d: %s", code, commandLine(words), got, strings.TrimSpace(complaint.String()))
		}
		if complaint.Len() > 0 {
			s.print(faint, strings.TrimSpace(complaint.String()))
		}
		return nil
	})
}

func commandLine(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = text.Shell(word)
	}
	return strings.Join(quoted, " ")
}
