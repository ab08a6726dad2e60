package lab

import (
	"context"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tidegate/tidegate/lab/proc"
)

// startWebhookWorkers starts workers that serve the webhook, each on a port of its own, and
// installs the webhook at an address that stands in for their Service.
func (l *Lab) startWebhookWorkers(ctx context.Context) error {
	var addresses []string
	for range l.config.Workers {
		var port proc.Port
		if err := l.ports.Reserve(&port); err != nil {
			return err
		}
		addresses = append(addresses, port.Address())
	}
	service, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("listen for the webhook's calls: %w", err)
	}
	l.onClose(func() { service.Close() })
	go forward(service, addresses)
	if err := l.installWebhook(ctx, service.Addr().String()); err != nil {
		return err
	}
	for _, address := range addresses {
		if err := l.startWorker(ctx, "TIDEGATE_WEBHOOK_ADDRESS="+address); err != nil {
			return err
		}
	}
	return nil
}

func (l *Lab) installWebhook(ctx context.Context, address string) error {
	manifest, err := l.WebhookManifest(address)
	if err != nil {
		return err
	}
	kubectl := exec.CommandContext(ctx, filepath.Join(l.config.Tools, "kubectl"), "apply", "--validate=false", "--filename=-")
	kubectl.Env, kubectl.Stdin = append(l.Env(), "HOME="+l.config.Dir), strings.NewReader(manifest)
	if output, err := kubectl.CombinedOutput(); err != nil {
		return fmt.Errorf("install the webhook: %w: %s", err, output)
	}
	return nil
}

// forward passes each connection to the first of the addresses that takes it, until the listener is closed.
func forward(listener net.Listener, addresses []string) {
	for {
		caller, err := listener.Accept()
		if err != nil {
			return
		}
		go relay(caller, addresses)
	}
}

func relay(caller net.Conn, addresses []string) {
	defer caller.Close()
	for _, address := range addresses {
		worker, err := net.Dial("tcp", address)
		if err != nil {
			continue
		}
		// A copy ends when either side hangs up, which the other side then learns.
		go func() {
			_, _ = io.Copy(worker, caller)
			worker.Close()
		}()
		_, _ = io.Copy(caller, worker)
		return
	}
}
