package starter

import (
	"github.com/spf13/cobra"

	"github.com/tidegate/tidegate/internal/operate/connect"
	"github.com/tidegate/tidegate/internal/operate/doctor"
	"github.com/tidegate/tidegate/internal/operate/render"
)

func (c *cli) doctorCommand() *cobra.Command {
	config := doctor.Config{Reach: c.reachCluster}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the installation, and say how to mend it",
		Long: `Check the cluster, Temporal, its search attributes, the workers, their RBAC, AWS, the policy, the webhook,
competing controllers, the ledger and leftover marks. Each problem comes with its fix. This changes nothing.

AWS is tried with your own credentials; to try the workers', run doctor in one of their pods.
The exit code is 2 if a check has failed. Warnings leave it at 0.`,
		Example: `  tidegate doctor
  tidegate doctor -o json`,
		Args: operands,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			config.Settings, err = connect.LoadSettings(cmd.Context())
			if err != nil {
				return err
			}
			diagnosis := doctor.Run(cmd.Context(), config)
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			if diagnosis.Count(render.Failed) > 0 {
				c.code = exitPaused
			}
			return c.show(diagnosis, diagnosis.Page())
		},
	}
	optional(cmd.Flags(), &config.ServiceAccount, "service-account",
		"the `NAME` of the workers' ServiceAccount, or \"\" for your own user; by default tidegate if that exists")
	return c.withOutput(cmd)
}
