// Package connect turns the environment into clients, for the worker and the commands alike.
package connect

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/sethvargo/go-envconfig"
	"go.uber.org/zap/zapcore"
)

// Settings are tidegate's own variables. Temporal, Kubernetes and AWS have theirs.
type Settings struct {
	TaskQueue string `env:"TIDEGATE_TASK_QUEUE, default=tidegate"`
	// Namespace holds the ledger and the policy.
	Namespace string `env:"TIDEGATE_NAMESPACE, default=tidegate"`
	// ClusterARN turns on the polling of zonal shifts.
	ClusterARN   string        `env:"TIDEGATE_CLUSTER_ARN"`
	PollInterval time.Duration `env:"TIDEGATE_POLL_INTERVAL, default=5s"`

	LogLevel zapcore.Level `env:"TIDEGATE_LOG_LEVEL, default=info"`
	// HealthAddress and WebhookAddress are where a worker listens. Unset, it does not.
	HealthAddress  string `env:"TIDEGATE_HEALTH_ADDRESS"`
	WebhookAddress string `env:"TIDEGATE_WEBHOOK_ADDRESS"`
}

// LoadSettings reads the settings from the environment.
func LoadSettings(ctx context.Context) (Settings, error) {
	var s Settings
	// The library's errors name the Go field, so the variable is noted as it is read.
	variable := ""
	err := envconfig.ProcessWith(ctx, &envconfig.Config{
		Target: &s, Lookuper: envconfig.LookuperFunc(nonEmpty),
		Mutators: []envconfig.Mutator{envconfig.MutatorFunc(func(_ context.Context, key, _, _, value string) (string, bool, error) {
			variable = key
			return value, false, nil
		})},
	})
	if err != nil {
		return s, fmt.Errorf("read %s: %w", variable, err)
	}
	if s.PollInterval < 100*time.Millisecond {
		return s, fmt.Errorf("TIDEGATE_POLL_INTERVAL is %s, and must be at least 100ms", s.PollInterval)
	}
	return s, nil
}

// nonEmpty treats a variable that is set to nothing as unset, as templates often leave them.
func nonEmpty(key string) (string, bool) {
	value := os.Getenv(key)
	return value, value != ""
}
