package worker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/tidegate/tidegate/internal/cluster/webhook"
)

// serveHealth answers Kubernetes' probes and Prometheus's scrapes until ctx ends.
func (p *process) serveHealth(ctx context.Context) error {
	if p.settings.HealthAddress == "" {
		return nil
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !p.ready.Load() {
			http.Error(w, "the worker is not polling its task queue", http.StatusServiceUnavailable)
		} else if err := p.loop.Cache.Err(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			_, _ = fmt.Fprintln(w, "ok")
		}
	})
	mux.Handle("GET /metrics", p.metrics)
	server := &http.Server{Addr: p.settings.HealthAddress, Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve TIDEGATE_HEALTH_ADDRESS: %w", err)
	}
	return nil
}

func (p *process) serveWebhook(ctx context.Context) error {
	if p.settings.WebhookAddress == "" {
		return nil
	}
	listener, err := net.Listen("tcp", p.settings.WebhookAddress)
	if err != nil {
		return fmt.Errorf("serve TIDEGATE_WEBHOOK_ADDRESS: %w", err)
	}
	return webhook.Serve(ctx, webhook.Config{
		Listener: listener, Client: p.loop.Kube, Namespace: p.settings.Namespace,
		Read: p.loop.Cache.Read, Ledger: p.loop.Ledger, Logger: p.log,
	})
}
