// Package plane runs a real Kubernetes control plane on loopback, and resets it between uses.
package plane

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tidegate/tidegate/lab/proc"
)

// controllers are those that workloads, nodes and volumes need. Each other one costs CPU.
var controllers = []string{
	"daemonset", "deployment", "disruption", "garbage-collector", "job", "namespace", "node-lifecycle",
	"persistentvolume-attach-detach", "persistentvolume-binder", "persistentvolume-protection",
	"persistentvolumeclaim-protection", "pod-garbage-collector", "replicaset", "statefulset", "taint-eviction",
}

// Plane is etcd, an API server, a scheduler and a controller manager.
// Its methods that start or stop something must not be called concurrently.
type Plane struct {
	dir, tools string

	ports                       proc.Ports
	etcdPort, peerPort, apiPort proc.Port

	etcd, apiServer, scheduler, manager *proc.Process

	certificate []byte
	tokens      map[User]string
	nodeGrace   time.Duration
	pristine    map[string]record

	auditServer *proc.Server
	auditor     atomic.Pointer[http.Handler]
}

// Start runs a plane that keeps its files in dir, from the programs in tools. It holds tidegate's
// RBAC and nothing else, and no controller runs until StartControllers.
func Start(ctx context.Context, dir, tools string) (*Plane, error) {
	p := &Plane{dir: dir, tools: tools, tokens: map[User]string{Admin: rand.Text(), Simulator: rand.Text(), Karpenter: rand.Text()}}
	if err := p.start(ctx); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Plane) start(ctx context.Context) (err error) {
	if err = os.MkdirAll(p.dir, 0o700); err != nil {
		return fmt.Errorf("create the control plane's directory: %w", err)
	}
	if err = p.ports.Reserve(&p.etcdPort, &p.peerPort, &p.apiPort); err != nil {
		return err
	}
	if p.auditServer, err = proc.Serve(http.HandlerFunc(p.relayAudit)); err != nil {
		return err
	}
	if err = p.writeFiles(); err != nil {
		return err
	}
	if err = p.startEtcd(ctx); err != nil {
		return err
	}
	if err = p.startAPIServer(ctx); err != nil {
		return err
	}
	if err = p.installRBAC(ctx); err != nil {
		return err
	}
	return p.rememberPristine(ctx)
}

func (p *Plane) startEtcd(ctx context.Context) (err error) {
	peer := "http://" + p.peerPort.Address()
	p.etcd, err = p.run(ctx, "etcd", proc.Answers(http.DefaultClient, p.etcdURL()+"/health"),
		"--data-dir="+p.path("etcd"), "--unsafe-no-fsync", "--logger=zap", "--log-level=warn",
		"--listen-client-urls="+p.etcdURL(), "--advertise-client-urls="+p.etcdURL(),
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	return err
}

func (p *Plane) startAPIServer(ctx context.Context) error {
	client, err := rest.HTTPClientFor(p.Config(Admin))
	if err != nil {
		return fmt.Errorf("make a client for the API server: %w", err)
	}
	p.apiServer, err = p.run(ctx, "kube-apiserver", proc.Answers(client, p.apiURL()+"/readyz"),
		"--etcd-servers="+p.etcdURL(), "--secure-port="+p.apiPort.String(),
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=127.1.0.0/16",
		"--tls-cert-file="+p.path(certFile), "--tls-private-key-file="+p.path(keyFile),
		"--token-auth-file="+p.path(tokenFile), "--authorization-mode=RBAC",
		"--service-account-issuer="+p.apiURL(), "--service-account-key-file="+p.path(keyFile),
		"--service-account-signing-key-file="+p.path(keyFile),
		"--audit-policy-file="+p.path(auditPolicyFile), "--audit-webhook-config-file="+p.path(auditHookFile),
		"--audit-webhook-mode=blocking",
		// etcd 3.4 cannot stream lists.
		"--feature-gates=WatchList=false",
		// Simulated pods call nothing, so they need no token.
		"--disable-admission-plugins=ServiceAccount",
		"--enable-priority-and-fairness=false", "--max-requests-inflight=0", "--max-mutating-requests-inflight=0")
	return err
}

// StartControllers starts the scheduler and the controller manager. A node whose lease is older
// than nodeGrace turns NotReady.
func (p *Plane) StartControllers(ctx context.Context, nodeGrace time.Duration) (err error) {
	p.stopControllers()
	p.nodeGrace = nodeGrace
	shared := []string{
		"--kubeconfig=" + p.path(simulatorFile), "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=500", "--kube-api-burst=1000",
	}
	if p.scheduler, err = p.run(ctx, "kube-scheduler", nil, shared...); err != nil {
		return err
	}
	p.manager, err = p.run(ctx, "kube-controller-manager", nil, append(shared,
		"--controllers="+strings.Join(controllers, "-controller,")+"-controller",
		"--node-monitor-period=1s", "--node-monitor-grace-period="+nodeGrace.String(), "--node-eviction-rate=100",
		"--feature-gates=WatchListClient=false", "--pvclaimbinder-sync-period=1s",
		"--flex-volume-plugin-dir="+p.path("flexvolume"))...)
	return err
}

func (p *Plane) stopControllers() {
	p.manager.Kill()
	p.scheduler.Kill()
}

// KillAPIServer ends the API server as a crash would. The scheduler and the controller manager end
// too, as real ones do when they cannot renew their leadership.
func (p *Plane) KillAPIServer() {
	p.stopControllers()
	p.apiServer.Kill()
}

// Serving reports whether the API server runs.
func (p *Plane) Serving() bool { return p.apiServer.Running() }

// RestartAPIServer brings back what KillAPIServer ended, on the same port and with the same state.
func (p *Plane) RestartAPIServer(ctx context.Context) error {
	p.KillAPIServer()
	if err := p.startAPIServer(ctx); err != nil {
		return err
	}
	return p.StartControllers(ctx, p.nodeGrace)
}

// Close ends every process of the plane, and keeps only their logs and settings.
func (p *Plane) Close() {
	p.KillAPIServer()
	p.etcd.Kill()
	_ = os.RemoveAll(p.path("etcd")) // only to free the disk
	if p.auditServer != nil {
		p.auditServer.Close()
	}
	p.ports.Release()
}

func (p *Plane) run(ctx context.Context, name string, ready func(context.Context) error, args ...string) (*proc.Process, error) {
	return proc.Start(ctx, proc.Spec{
		Path: filepath.Join(p.tools, name), Args: args, Log: p.path(name + ".log"), Ready: ready,
		// Memory is cheaper than CPU here. etcd 3.4 starts on Arm only when told to.
		Env: []string{"HOME=" + p.dir, "GOGC=300", "ETCD_UNSUPPORTED_ARCH=arm64"},
	})
}

func (p *Plane) path(name string) string { return filepath.Join(p.dir, name) }
func (p *Plane) etcdURL() string         { return "http://" + p.etcdPort.Address() }
func (p *Plane) apiURL() string          { return "https://" + p.apiPort.Address() }
