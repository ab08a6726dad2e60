package starter

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/tidegate/tidegate/internal/operate/render"
)

// version is set by the linker in a release. Other builds have the one that Go gives them.
var version string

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
