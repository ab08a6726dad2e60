// Package starter is the operator's commands.
package starter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"os/user"
	"syscall"
	"time"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/operate/connect"
)

// Main runs the command that the process's arguments name, and returns its exit code.
// runWorker serves the worker command, and blocks until its context ends.
func Main(wire connect.Wiring, runWorker func(context.Context, *rest.Config, connect.Wiring) error) int {
	klog.SetLogger(klog.Logger{})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// With the default handling back, a second signal kills.
	context.AfterFunc(ctx, stop)

	c := &cli{wire: wire, runWorker: runWorker, stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	return c.run(ctx, os.Args[1:])
}

// patience is how long one request to Temporal or the cluster may take.
const patience = 10 * time.Second

type cli struct {
	wire      connect.Wiring
	runWorker func(context.Context, *rest.Config, connect.Wiring) error

	stdin          io.Reader
	stdout, stderr io.Writer

	kube genericclioptions.ConfigFlags
	json bool
	// code is the exit code of a command that returns no error.
	code int
	// namespaceAccepted keeps a command that reaches the cluster twice from warning twice.
	namespaceAccepted bool
}

// The exit codes.
const (
	exitFine       = 0
	exitError      = 1
	exitPaused     = 2
	exitIncomplete = 3
	exitTimedOut   = 4
)

func exitCode(phase status.Phase) int {
	switch phase {
	case status.Failed:
		return exitError
	case status.Paused:
		return exitPaused
	case status.Partial, status.Aborted:
		return exitIncomplete
	}
	return exitFine
}

func (c *cli) run(ctx context.Context, args []string) int {
	root := c.root()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return c.code
	}
	if ctx.Err() != nil && !errors.Is(err, errInterrupted) {
		err = errInterrupted
	}
	if ctx.Err() != nil && screenOf(c.stderr).Width > 0 {
		fmt.Fprintln(c.stderr) // The terminal has echoed ^C.
	}
	c.warn("%v", err)
	return exitError
}

var errInterrupted = errors.New("interrupted")

func (c *cli) warn(format string, args ...any) {
	fmt.Fprintln(c.stderr, "tidegate:", text.Terminal(fmt.Sprintf(format, args...)))
}

// username says who runs the command, for the record. It proves nothing.
func username() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return os.Getenv("USER")
}
