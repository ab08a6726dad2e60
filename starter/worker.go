package starter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/operate/devtemporal"
)

func (c *cli) workerCommand() *cobra.Command {
	var dev bool
	var server devtemporal.Config
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Carry out this cluster's rollouts",
		Long: `Carry out this cluster's rollouts, until SIGINT or SIGTERM. Any number of workers may run.

Its own settings are the TIDEGATE_* variables. Temporal, Kubernetes and AWS are configured by their standard
variables and files.

With --dev it also runs Temporal's development server on loopback, from the temporal program on PATH. That keeps
its state in a SQLite file, so rollouts go on after a restart.`,
		Example: `  TEMPORAL_ADDRESS=temporal.internal:7233 tidegate worker --context production
  tidegate worker --dev`,
		Args: operands,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if dev {
				return c.devWorker(cmd.Context(), server)
			}
			for _, name := range []string{"dev-db", "dev-port", "dev-ui-port"} {
				if cmd.Flags().Changed(name) {
					return fmt.Errorf("--%s needs --dev", name)
				}
			}
			return c.worker(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&dev, "dev", false, "also run a Temporal server on this machine, and use that")
	flags.StringVar(&server.File, "dev-db", "", "that server's SQLite `FILE`; by default one for each cluster under ~/.local/state/tidegate")
	flags.Uint16Var(&server.Port, "dev-port", 7233, "that server's `PORT`")
	flags.Uint16Var(&server.UIPort, "dev-ui-port", 8233, "the `PORT` of its web UI")
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("dev-db", anyFile)
	return cmd
}

func (c *cli) worker(ctx context.Context) error {
	kube, err := c.restConfig()
	if err != nil {
		return err
	}
	return c.runWorker(ctx, kube, c.wire)
}

func (c *cli) devWorker(ctx context.Context, server devtemporal.Config) (err error) {
	if server.Port == 0 || server.UIPort == 0 || server.Port == server.UIPort {
		return errors.New("--dev-port and --dev-ui-port must be two different ports, and neither 0")
	}
	server.Program, err = devtemporal.Program()
	if err != nil {
		return err
	}
	k, err := c.reachCluster(ctx)
	if err != nil {
		return err
	}
	server.File, err = stateFile(server.File, k.ID)
	if err != nil {
		return err
	}
	unset, err := server.Adopt()
	if err != nil {
		return fmt.Errorf("set Temporal's variables: %w", err)
	}
	if _, err := k.Kube.CoreV1().Namespaces().Get(ctx, k.Namespace, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		c.warn("rollouts will pause until the ledger has its namespace: kubectl create namespace %s", text.Shell(k.Namespace))
	}
	// The server does not hear of a terminal that closes, so it must be stopped from here.
	if !signal.Ignored(syscall.SIGHUP) {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	return server.Run(ctx, func(ctx context.Context) error {
		if err := write(c.stdout, devBanner(server, unset)); err != nil {
			return err
		}
		return c.worker(ctx)
	})
}

// stateFile has a default for each cluster, since a task queue serves only one.
func stateFile(given, cluster string) (string, error) {
	if given != "" {
		return filepath.Abs(given)
	}
	dir := os.Getenv("XDG_STATE_HOME")
	if dir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%w; give --dev-db", err)
		}
		dir = filepath.Join(home, ".local", "state")
	}
	return filepath.Abs(filepath.Join(dir, "tidegate", cluster+".db"))
}

func devBanner(server devtemporal.Config, unset []string) string {
	lines := []string{
		"Temporal's UI is at " + server.UI(),
		"Its state is in " + text.Terminal(server.File),
		"For tidegate and temporal in another shell:",
		"  export " + strings.Join(server.Exports(), " "),
	}
	if len(unset) > 0 {
		lines = append(lines, "  unset "+text.Terminal(strings.Join(unset, " ")))
	}
	return strings.Join(lines, "\n") + "\n"
}
