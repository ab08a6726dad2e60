// Package devtemporal runs the temporal program's development server beside a worker.
package devtemporal

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/operate/connect"
)

const (
	loopback = "127.0.0.1"
	// startPatience is generous because the program is large, and a first run may be scanned.
	startPatience = 2 * time.Minute
	stopPatience  = 10 * time.Second
)

// Program returns the path of the temporal program.
func Program() (string, error) {
	path, err := exec.LookPath("temporal")
	if errors.Is(err, exec.ErrNotFound) {
		return "", errors.New("--dev needs the temporal program, which is not on PATH; https://docs.temporal.io/cli says how to install it")
	}
	return path, err
}

// Config describes a server.
type Config struct {
	Program string
	// File is the SQLite database. The server's log is beside it.
	File         string
	Port, UIPort uint16
}

func address(port uint16) string { return net.JoinHostPort(loopback, strconv.Itoa(int(port))) }

// UI is the URL of the web UI.
func (c Config) UI() string { return "http://" + address(c.UIPort) }

// Log is the path of the output of the server's latest run.
func (c Config) Log() string { return c.File + ".log" }

// Exports are the variables, as KEY=VALUE, that point a client at the server and away from any profile.
func (c Config) Exports() []string {
	return []string{"TEMPORAL_ADDRESS=" + address(c.Port), "TEMPORAL_NAMESPACE=" + client.DefaultNamespace, "TEMPORAL_CONFIG_FILE=" + os.DevNull}
}

// Adopt points this process at the server, and returns the names of the other Temporal variables that
// it had to unset. They are meant for another server, and may hold its API key.
func (c Config) Adopt() (unset []string, err error) {
	ours := map[string]string{}
	for _, export := range c.Exports() {
		name, value, _ := strings.Cut(export, "=")
		ours[name] = value
		err = errors.Join(err, os.Setenv(name, value))
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "TEMPORAL_") && ours[name] == "" {
			unset = append(unset, name)
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	return unset, err
}

// Run starts a server and, once that serves, calls use. The server stops after use has returned, and if
// it ends first, so does use's context. Call Adopt before.
func (c Config) Run(ctx context.Context, use func(context.Context) error) error {
	log, err := c.claim()
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(c.Program, c.arguments()...)
	cmd.Env = append(os.Environ(), "TEMPORAL_VERSION_CHECK_DISABLED=true")
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, apart()
	// The kernel sends the death signal when the thread that forked ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("run Temporal's development server: %w", err)
	}
	life, end := context.WithCancel(ctx)
	defer end()
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // The outcome stays in ProcessState.
		close(ended)
		end()
	}()

	err = c.await(life)
	if err == nil {
		err = use(life)
	}
	select {
	case <-ended:
		return fmt.Errorf("the Temporal server ended with %s: %s; its log is %s", cmd.ProcessState, c.lastWords(), c.Log())
	default:
	}
	_ = cmd.Process.Signal(syscall.SIGTERM) // Both signals fail only if it has just ended.
	defer time.AfterFunc(stopPatience, func() { _ = cmd.Process.Kill() }).Stop()
	<-ended
	return err
}

// claim checks that no other server has the file or the ports, and returns the emptied log. It locks
// the log, which the server inherits, so the lock lasts even if the server outlives this process.
func (c Config) claim() (_ *os.File, err error) {
	if err := os.MkdirAll(filepath.Dir(c.File), 0o700); err != nil {
		return nil, fmt.Errorf("make the directory of Temporal's state: %w", err)
	}
	log, err := os.OpenFile(c.Log(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open Temporal's log: %w", err)
	}
	defer func() {
		if err != nil {
			log.Close()
		}
	}()
	if err := syscall.Flock(int(log.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("another Temporal server is using %s; stop it, or add a worker to it without --dev", c.File)
	} else if err != nil {
		return nil, fmt.Errorf("lock %s: %w", c.Log(), err)
	}
	// A server that is already on the port would pass for ours.
	for _, port := range []uint16{c.Port, c.UIPort} {
		listener, err := net.Listen("tcp", address(port))
		if err != nil {
			return nil, fmt.Errorf("%w; choose other ports with --dev-port and --dev-ui-port", err)
		}
		defer listener.Close()
	}
	return log, log.Truncate(0)
}

func (c Config) arguments() []string {
	return []string{
		"server", "start-dev", "--ip=" + loopback, "--ui-ip=" + loopback, fmt.Sprint("--port=", c.Port), fmt.Sprint("--ui-port=", c.UIPort),
		"--db-filename=" + c.File, "--sqlite-pragma=journal_mode=WAL",
		"--dynamic-config-value=frontend.enableServerVersionCheck=false",
		// The default holds one workflow to 13 activities a second.
		"--dynamic-config-value=history.transferProcessorMaxPollRPS=1000",
	}
}

// await dials afresh each time, as a connection that was refused backs off for seconds.
func (c Config) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	for {
		t, err := connect.DialTemporal(ctx, nil)
		if err == nil {
			_, err = t.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Namespace: t.Namespace})
			t.Close()
		}
		if err == nil {
			return nil
		}
		if !observe.Sleep(ctx, 200*time.Millisecond) {
			return fmt.Errorf("the Temporal server did not start: %w; its log is %s", err, c.Log())
		}
	}
}

func (c Config) lastWords() string {
	log, _ := os.ReadFile(c.Log()) // Without it, the exit code must do.
	words := strings.TrimSpace(string(log))
	if words == "" {
		return "it printed nothing"
	}
	return text.Clip(words[strings.LastIndexByte(words, '\n')+1:], 300)
}
