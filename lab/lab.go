// Package lab runs a local cluster for tidegate to work on: a real control plane and Temporal
// server, simulated kubelets, volumes and AWS, tidegate's workers, and a referee.
package lab

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"go.temporal.io/sdk/client"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/devserver"
	"github.com/tidegate/tidegate/lab/karpenter"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/plane"
	"github.com/tidegate/tidegate/lab/proc"
	"github.com/tidegate/tidegate/lab/referee"
	"github.com/tidegate/tidegate/lab/volume"
)

// Lab is a running lab.
type Lab struct {
	// Kube acts as the cluster's administrator.
	Kube kubernetes.Interface
	// Temporal is a client of the lab's namespace.
	Temporal       client.Client
	Plane          *plane.Plane
	TemporalServer *devserver.Server
	Cloud          *cloud.Cloud
	// AWSEndpoint is the URL at which Cloud answers.
	AWSEndpoint string
	Volumes     *volume.Driver
	Referee     *referee.Referee
	Workers     []*Worker
	// Karpenter is nil in a lab without NodePools.
	Karpenter *karpenter.Karpenter

	config Config
	// state is the directory of this run's data and logs.
	state    string
	machines *machines
	drifts   atomic.Int64
	ports    proc.Ports
	// undo holds the steps of Close, in the order of those that made them necessary.
	undo []func()
}

// Up starts a lab, and returns once its nodes take pods and its workers are ready. ctx bounds only
// the start. The caller must Close the lab.
func Up(ctx context.Context, config Config) (*Lab, error) {
	config, err := config.complete()
	if err != nil {
		return nil, err
	}
	l := &Lab{config: config, Plane: config.Plane, TemporalServer: config.TemporalServer}
	l.onClose(l.ports.Release)
	for _, step := range []func(context.Context) error{l.startServers, l.startCloud, l.startCluster, l.connect, l.startWorkers} {
		if err := step(ctx); err != nil {
			l.Close()
			return nil, err
		}
	}
	return l, nil
}

// Close stops everything that Up started. The lab's directory stays, with its logs.
func (l *Lab) Close() {
	for _, step := range slices.Backward(l.undo) {
		step()
	}
	l.undo = nil
}

func (l *Lab) onClose(step func()) { l.undo = append(l.undo, step) }

func (l *Lab) path(name string) string { return filepath.Join(l.config.Dir, name) }

func (l *Lab) startServers(ctx context.Context) (err error) {
	if err := os.MkdirAll(l.config.Dir, 0o700); err != nil {
		return fmt.Errorf("create the lab's directory: %w", err)
	}
	// Each run keeps its state apart, so that a directory can be used again.
	state, err := os.MkdirTemp(l.config.Dir, "state-")
	if err != nil {
		return fmt.Errorf("create the lab's directory: %w", err)
	}
	l.state = state
	if l.Plane == nil {
		if l.Plane, err = plane.Start(ctx, filepath.Join(state, "plane"), l.config.Tools); err != nil {
			return err
		}
		l.onClose(l.Plane.Close)
	}
	if err := l.Plane.StartControllers(ctx, l.config.nodeGrace()); err != nil {
		return err
	}
	if l.TemporalServer == nil {
		if l.TemporalServer, err = devserver.Start(ctx, filepath.Join(state, "temporal"), l.config.Tools); err != nil {
			return err
		}
		l.onClose(l.TemporalServer.Close)
	}
	if l.config.Namespace == client.DefaultNamespace {
		return nil
	}
	return l.TemporalServer.AddNamespace(ctx, l.config.Namespace)
}

func (l *Lab) startCloud(context.Context) error {
	// The first nodes register at once. Like real ones, they were launched one boot before that.
	settings := l.config.Cloud
	settings.InitialAge = l.config.Boot
	l.Cloud = cloud.New(settings)
	l.onClose(l.Cloud.Close)
	for _, group := range l.config.Groups {
		if err := l.Cloud.AddGroup(group); err != nil {
			return err
		}
	}
	server, err := proc.Serve(l.Cloud)
	if err != nil {
		return err
	}
	l.AWSEndpoint = server.URL
	l.onClose(server.Close)
	return nil
}

// startCluster starts the simulators and the referee, which share one set of informers.
func (l *Lab) startCluster(ctx context.Context) error {
	logFile, err := os.Create(filepath.Join(l.state, "simulator.log"))
	if err != nil {
		return fmt.Errorf("create the simulators' log: %w", err)
	}
	l.onClose(func() { logFile.Close() })
	simulator, err := l.Plane.Client(plane.Simulator)
	if err != nil {
		return err
	}
	factory := informers.NewSharedInformerFactory(simulator, 0)
	fleet, err := kubelet.New(l.config.kubelet(), simulator, factory)
	if err != nil {
		return err
	}
	if l.Volumes, err = volume.New(ctx, simulator, factory); err != nil {
		return err
	}
	// The referee has a connection of its own, as one that is used while the server is down backs off.
	temporal, err := l.TemporalServer.Client(l.config.Namespace)
	if err != nil {
		return err
	}
	l.onClose(temporal.Close)
	judging := referee.Config{Client: simulator, Temporal: temporal, Worker: string(plane.Worker), Karpenter: string(plane.Karpenter), Cloud: l.Cloud, NodeName: NodeName}
	if l.config.TrustSignals {
		judging.Signalled = l.signalled
	}
	if l.Referee, err = referee.New(judging, factory); err != nil {
		return err
	}
	l.Plane.Audit(l.Referee)
	if l.machines, err = newMachines(l.Cloud, fleet, l.config.Boot, factory.Core().V1().Nodes()); err != nil {
		return err
	}

	life, end := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	l.onClose(func() { end(); running.Wait(); factory.Shutdown() })
	// Until the start is over, its context ends the simulators too.
	defer context.AfterFunc(ctx, end)()
	factory.Start(life.Done())
	factory.WaitForCacheSync(life.Done())
	log := slog.New(slog.NewTextHandler(logFile, nil))
	running.Go(func() { fleet.Run(life, log) })
	running.Go(func() { l.Volumes.Run(life, log) })
	running.Go(func() { l.machines.run(life) })
	running.Go(func() { l.Referee.Run(life) })

	if err := l.startKarpenter(life); err != nil {
		return err
	}
	if err := l.awaitNodes(life, factory.Core().V1().Nodes().Lister()); err != nil {
		return err
	}
	var groups []string
	for _, group := range l.config.Groups {
		groups = append(groups, group.Name)
	}
	return l.Referee.Begin(life, groups...)
}

func (l *Lab) connect(context.Context) (err error) {
	if l.Kube, err = l.Plane.Client(plane.Admin); err != nil {
		return err
	}
	if l.Temporal, err = l.TemporalServer.Client(l.config.Namespace); err != nil {
		return err
	}
	l.onClose(l.Temporal.Close)
	return l.writeClientFiles()
}

// Logs returns the paths of the workers' and the simulators' logs.
func (l *Lab) Logs() []string {
	logs, _ := filepath.Glob(filepath.Join(l.state, "*.log")) // fails only for an odd directory name
	return logs
}

// UI returns the address of the lab's workflows in the Temporal UI.
func (l *Lab) UI() string {
	return l.TemporalServer.UI() + "/namespaces/" + l.config.Namespace + "/workflows"
}
