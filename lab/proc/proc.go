// Package proc runs the lab's child processes and reserves their ports.
package proc

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	// startTimeout is long because several labs may share a busy machine.
	startTimeout = 3 * time.Minute
	stopTimeout  = 30 * time.Second
	probeTimeout = 10 * time.Second
	probePeriod  = 100 * time.Millisecond
)

// Spec describes a program to run.
type Spec struct {
	Path string
	Args []string
	// Env is the whole environment: nothing is inherited.
	Env []string
	// Log is the file to which both output streams are appended.
	Log string
	// Ready, if set, is asked until it returns nil.
	Ready func(context.Context) error
}

// Process is a started program. A nil Process counts as one that has ended.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
}

// Start runs a program and waits until it is ready. On Linux it dies with this process.
func Start(ctx context.Context, spec Spec) (*Process, error) {
	name := filepath.Base(spec.Path)
	log, err := os.OpenFile(spec.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the log of %s: %w", name, err)
	}
	defer log.Close()

	cmd := exec.Command(spec.Path, spec.Args...)
	cmd.Env = append([]string{}, spec.Env...) // a nil Env would inherit ours
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = dieWithParent()
	p := &Process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go p.run(started)
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	if spec.Ready == nil {
		return p, nil
	}
	if err := p.await(ctx, spec.Ready); err != nil {
		p.Kill()
		return nil, fmt.Errorf("start %s: %w; the end of %s:\n%s", name, err, spec.Log, Tail(spec.Log, 15))
	}
	return p, nil
}

func (p *Process) run(started chan<- error) {
	// The kernel sends the death signal when the thread that forked ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.done)
	err := p.cmd.Start()
	started <- err
	if err == nil {
		_ = p.cmd.Wait() // the outcome stays in ProcessState
	}
}

func (p *Process) await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		probeCtx, cancelProbe := context.WithTimeout(ctx, probeTimeout)
		err := ready(probeCtx)
		cancelProbe()
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return fmt.Errorf("it ended with %s", p.cmd.ProcessState)
		case <-ctx.Done():
			return fmt.Errorf("%w while it was not ready: %w", ctx.Err(), err)
		case <-time.After(probePeriod):
		}
	}
}

// Running reports whether the process has not ended yet.
func (p *Process) Running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// PID returns the ID of a process that has been started.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stop asks the process to end and waits. It is an error if it has to be killed or its exit code is not 0.
func (p *Process) Stop() error {
	if !p.Running() {
		return nil
	}
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails only if it has just ended
	select {
	case <-p.done:
	case <-time.After(stopTimeout):
		p.Kill()
	}
	if !p.cmd.ProcessState.Success() {
		return fmt.Errorf("stop %s: it ended with %s", filepath.Base(p.cmd.Path), p.cmd.ProcessState)
	}
	return nil
}

// Kill ends the process at once, as a crash would, and waits until it is gone.
func (p *Process) Kill() {
	if p.Running() {
		_ = p.cmd.Process.Kill() // fails only if it has just ended
		<-p.done
	}
}

// Answers is a readiness check that passes once a GET of url gives status 200.
func Answers(client *http.Client, url string) func(context.Context) error {
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return fmt.Errorf("probe %s: %w", url, err)
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answers %s", url, response.Status)
		}
		return nil
	}
}

// Tail returns the last n lines of a log, or why it cannot be read.
func Tail(log string, n int) string {
	text, err := os.ReadFile(log)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimRight(string(text), "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
