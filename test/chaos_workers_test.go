package test_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/lab/plane"
	"github.com/tidegate/tidegate/lab/proc"
	"github.com/tidegate/tidegate/lab/proxy"
)

// victim is a worker behind a proxy. It is started again whenever it ends, as a Deployment's pod would be.
type victim struct {
	name    string
	process atomic.Pointer[os.Process]
	ready   func(context.Context) error
}

func (v *victim) signal(signal syscall.Signal) {
	_ = v.process.Load().Signal(signal) // It may have just ended.
}

func (c *cluster) startVictim(name string, hook func(*victim, proxy.Write, func()) bool) *victim {
	c.t.Helper()
	var ports proc.Ports
	var health proc.Port
	require.NoError(c.t, ports.Reserve(&health))
	c.t.Cleanup(ports.Release)
	v := &victim{name: name, ready: proc.Answers(http.DefaultClient, "http://"+health.Address()+"/readyz")}

	kubeconfig := filepath.Join(c.Dir, name+".kubeconfig")
	require.NoError(c.t, c.Plane.WriteKubeconfig(kubeconfig, plane.Worker))
	between, err := proxy.Start(kubeconfig, c.AWSEndpoint, func(write proxy.Write, send func()) bool { return hook(v, write, send) })
	require.NoError(c.t, err)
	c.t.Cleanup(between.Close)

	log, err := os.Create(filepath.Join(c.Dir, name+".log"))
	require.NoError(c.t, err)
	model := c.Command("tidegate")
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for ctx := c.t.Context(); ctx.Err() == nil; c.lapse(time.Second) {
			worker := exec.CommandContext(ctx, model.Path, "worker")
			worker.Env = slices.Concat(model.Env, between.Env(), []string{"TIDEGATE_POLL_INTERVAL=1s", "TIDEGATE_HEALTH_ADDRESS=" + health.Address()})
			// Hiding the file makes this a pipe, which ends a worker that outlives the test's process.
			worker.Stderr = io.MultiWriter(log)
			err := worker.Start()
			if err == nil {
				v.process.Store(worker.Process)
				err = worker.Wait()
			}
			fmt.Fprintln(log, "the worker ended:", err)
		}
	}()
	c.t.Cleanup(func() {
		<-ended
		assert.NoError(c.t, log.Close())
		if c.t.Failed() {
			c.t.Logf("the end of %s's log:\n%s", name, proc.Tail(log.Name(), 40))
		}
	})
	return v
}

// lapse lets a fault last, though not beyond the test.
func (c *cluster) lapse(d time.Duration) {
	select {
	case <-time.After(d):
	case <-c.t.Context().Done():
	}
}
