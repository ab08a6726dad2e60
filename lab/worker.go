package lab

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"

	"github.com/tidegate/tidegate/lab/proc"
)

// Worker is one tidegate worker, which can be stopped and started again.
type Worker struct {
	// Health is the URL of its health and metrics endpoints.
	Health  string
	spec    proc.Spec
	process *proc.Process
}

// AddWorker adds a worker that has not started. env is added to its environment, as KEY=VALUE.
func (l *Lab) AddWorker(env ...string) (*Worker, error) {
	var port proc.Port
	if err := l.ports.Reserve(&port); err != nil {
		return nil, err
	}
	w := &Worker{Health: "http://" + port.Address()}
	own := []string{"HOME=" + l.config.Dir, "TIDEGATE_HEALTH_ADDRESS=" + port.Address()}
	w.spec = proc.Spec{
		Path:  l.config.Tidegate,
		Args:  []string{"worker"},
		Env:   slices.Concat(l.env(workerKubeconfig), own, l.config.WorkerEnv, env),
		Log:   filepath.Join(l.state, fmt.Sprintf("worker-%d.log", len(l.Workers))),
		Ready: proc.Answers(http.DefaultClient, w.Health+"/readyz"),
	}
	l.Workers = append(l.Workers, w)
	l.onClose(w.Kill)
	return w, nil
}

func (l *Lab) startWorkers(ctx context.Context) error {
	if l.config.Webhook && l.config.Workers > 0 {
		return l.startWebhookWorkers(ctx)
	}
	for range l.config.Workers {
		if err := l.startWorker(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (l *Lab) startWorker(ctx context.Context, env ...string) error {
	w, err := l.AddWorker(env...)
	if err != nil {
		return err
	}
	return w.Start(ctx)
}

// Start runs the worker, unless it is running, and waits until it is ready.
func (w *Worker) Start(ctx context.Context) (err error) {
	if !w.Running() {
		w.process, err = proc.Start(ctx, w.spec)
	}
	return err
}

// Stop sends SIGTERM and waits. It is an error if the worker does not end cleanly.
func (w *Worker) Stop() error { return w.process.Stop() }

// Kill ends the worker as a crash would.
func (w *Worker) Kill() { w.process.Kill() }

// Running reports whether the worker's process is alive.
func (w *Worker) Running() bool { return w.process.Running() }

// PID returns the ID of its latest process.
func (w *Worker) PID() int { return w.process.PID() }

// Log is the path of the file that holds the output of all its runs.
func (w *Worker) Log() string { return w.spec.Log }
