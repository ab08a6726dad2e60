// Package webhook is the optional mutating pod webhook that every worker serves. It gives a new pod a zone affinity, for
// zone order, rebalance and respread, and it issues and renews its own certificates.
package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

const (
	// ConfigurationName is the name of the MutatingWebhookConfiguration.
	ConfigurationName = "tidegate"
	// SecretName is the Secret, in tidegate's namespace, that holds the certificates.
	SecretName = "tidegate-webhook"

	// patience is less than the configuration's timeout, so that a slow decision is logged here and still answered.
	patience = 2 * time.Second
)

// Config is what the webhook needs of its worker.
type Config struct {
	// Listener is a plain TCP listener. Serve adds TLS, and closes it.
	Listener net.Listener
	// Client reads a pod's claims during its admission, so it must allow more than the default 5 requests a second.
	Client kubernetes.Interface
	// Namespace is tidegate's own.
	Namespace string
	// Read lends the cached cluster, as observe.Cache.Read does.
	Read func(read func(*snapshot.Cluster))
	// Ledger returns the ledger, and is called for each pod. ledgerstore.ErrMissing means that no rollout is open. Any other
	// error, which should include a stale cache, admits the pod unchanged and fails Probe.
	Ledger func(ctx context.Context) (*ledger.Ledger, error)
	// Logger and Clock default to no log and the real time.
	Logger *zap.Logger
	Clock  clock.WithTicker
}

// Serve serves the webhook and keeps its certificates until ctx ends, and then returns nil. It waits for the
// MutatingWebhookConfiguration if there is none yet, and only a failure of the listener ends it early.
func Serve(ctx context.Context, config Config) error {
	config.Logger = cmp.Or(config.Logger, zap.NewNop()).Named("webhook")
	if config.Clock == nil {
		config.Clock = clock.RealClock{}
	}
	certificates := &keeper{Config: config}
	server := &http.Server{
		Handler:     &handler{config},
		TLSConfig:   &tls.Config{GetCertificate: certificates.certificate, MinVersion: tls.VersionTLS12},
		ReadTimeout: 5 * patience, WriteTimeout: 5 * patience, IdleTimeout: 5 * time.Minute,
		ErrorLog: zap.NewStdLog(config.Logger),
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := server.ServeTLS(config.Listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serve the webhook on %s: %w", config.Listener.Addr(), err)
		}
		return nil
	})
	group.Go(func() error {
		certificates.run(ctx)
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
		if server.Shutdown(grace) != nil {
			_ = server.Close() // The API server admits the pods that are cut off.
		}
		return nil
	})
	return group.Wait()
}
