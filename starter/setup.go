package starter

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/tidegate/tidegate/internal/render"
)

func (c *cli) workerCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "worker",
		Short: "Carry out this cluster's rollouts",
		Long: `Carry out this cluster's rollouts, until SIGINT or SIGTERM. Any number of workers may run.

Its own settings are the TIDEGATE_* variables. Temporal, Kubernetes and AWS are configured by their standard
variables and files.`,
		Example: `  TEMPORAL_ADDRESS=temporal.internal:7233 tidegate worker --context production`,
		Args:    operands,
		RunE: func(cmd *cobra.Command, _ []string) error {
			kube, err := c.restConfig()
			if err != nil {
				return err
			}
			return c.runWorker(cmd.Context(), kube, c.wire)
		},
	}
}

// version is set by the linker in a release. Other builds have the one that Go gives them.
var version string

// build says which tidegate this is.
type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (c *cli) versionCommand() *cobra.Command {
	return c.withOutput(&cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: `  tidegate version -o json`,
		Args:    operands,
		RunE: func(*cobra.Command, []string) error {
			b := build{Version: "(devel)", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
			if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
				b.Version = info.Main.Version
			}
			b.Version = cmp.Or(version, b.Version)
			return c.show(b, render.Line("tidegate %s (%s, %s)", b.Version, b.Go, b.Platform))
		},
	})
}
