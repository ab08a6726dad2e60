// Package devserver runs Temporal's development server and its UI on loopback.
package devserver

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tidegate/tidegate/lab/proc"
)

// Server is a Temporal server whose state is in a file, and so survives Kill and Restart.
type Server struct {
	dir, tools string
	ports      proc.Ports
	grpc, ui   proc.Port
	http       proc.Port
	metrics    proc.Port
	process    *proc.Process
}

// Start runs a server that keeps its files in dir, from the temporal program in tools.
func Start(ctx context.Context, dir, tools string) (*Server, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create Temporal's directory: %w", err)
	}
	s := &Server{dir: dir, tools: tools}
	err := s.ports.Reserve(&s.grpc, &s.ui, &s.http, &s.metrics)
	if err == nil {
		err = s.Restart(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Address is the host and port for clients.
func (s *Server) Address() string { return s.grpc.Address() }

// UI is the URL of the web UI.
func (s *Server) UI() string { return "http://" + s.ui.Address() }

// Restart starts the server again, on the same ports and with the same state.
func (s *Server) Restart(ctx context.Context) (err error) {
	s.Kill()
	args := []string{
		"server", "start-dev", "--ip=127.0.0.1", "--port=" + s.grpc.String(), "--ui-port=" + s.ui.String(),
		"--http-port=" + s.http.String(), "--metrics-port=" + s.metrics.String(),
		"--db-filename=" + filepath.Join(s.dir, "temporal.db"),
		"--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=OFF",
	}
	for _, setting := range []string{
		"frontend.enableServerVersionCheck=false",
		// The defaults hold one workflow to 13 activities a second.
		"history.transferProcessorMaxPollRPS=1000",
		// A new namespace and its search attributes are of no use until every service has seen them.
		`system.namespaceCacheRefreshInterval="1s"`,
	} {
		args = append(args, "--dynamic-config-value="+setting)
	}
	s.process, err = proc.Start(ctx, proc.Spec{
		Path:  filepath.Join(s.tools, "temporal"),
		Args:  args,
		Env:   []string{"HOME=" + s.dir, "TEMPORAL_VERSION_CHECK_DISABLED=true", "GOGC=200"},
		Log:   filepath.Join(s.dir, "temporal.log"),
		Ready: func(ctx context.Context) error { return s.serves(ctx, client.DefaultNamespace) },
	})
	return err
}

// Client returns a client of one namespace, which connects on first use. The caller closes it.
func (s *Server) Client(namespace string) (client.Client, error) {
	c, err := client.NewLazyClient(client.Options{
		HostPort: s.Address(), Namespace: namespace, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, fmt.Errorf("make a Temporal client: %w", err)
	}
	return c, nil
}

// AddNamespace registers a namespace and waits until it can be used.
func (s *Server) AddNamespace(ctx context.Context, name string) error {
	c, err := s.Client(name)
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	_, err = c.WorkflowService().RegisterNamespace(ctx, &workflowservice.RegisterNamespaceRequest{
		Namespace: name, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
	})
	if err == nil {
		err = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			return s.serves(ctx, name) == nil, nil
		})
	}
	if err != nil {
		return fmt.Errorf("register the Temporal namespace %s: %w", name, err)
	}
	return nil
}

// serves uses a new connection each time, as one that was refused backs off for seconds.
func (s *Server) serves(ctx context.Context, namespace string) error {
	c, err := s.Client(namespace)
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err := c.CheckHealth(ctx, nil); err != nil {
		return err
	}
	_, err = c.OperatorService().ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: namespace})
	if err != nil {
		return err
	}
	_, err = c.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Namespace: namespace})
	return err
}

// Kill ends the server as a crash would.
func (s *Server) Kill() { s.process.Kill() }

// Close ends the server for good.
func (s *Server) Close() {
	s.Kill()
	s.ports.Release()
}
