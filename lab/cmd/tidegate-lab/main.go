// Command tidegate-lab runs a local cluster for tidegate to work on, and injects faults into it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newRoot().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "tidegate-lab:", err)
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:               "tidegate-lab",
		Short:             "Run a local cluster for tidegate to work on",
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	dir := root.PersistentFlags().String("dir", "", "the lab's directory (required)")
	cobra.CheckErr(root.MarkPersistentFlagRequired("dir"))
	remote := func(command *cobra.Command) *cobra.Command {
		command.RunE = func(command *cobra.Command, args []string) error {
			return call(command.Context(), *dir, command.Name(), args, command.OutOrStdout())
		}
		return command
	}
	root.AddCommand(
		newUp(dir),
		newDemo(),
		remote(&cobra.Command{Use: "drift", Short: "Change the pool's template, so that all its nodes have drifted", Args: cobra.NoArgs}),
		remote(&cobra.Command{Use: "fault NAME [ARGUMENT]", Short: "Start a fault, or end them all", Long: faultHelp(), Args: cobra.RangeArgs(1, 2)}),
		&cobra.Command{
			Use: "referee", Short: "Print the referee's counts and violations as JSON, and fail if there is a violation", Args: cobra.NoArgs,
			RunE: func(command *cobra.Command, _ []string) error {
				return printVerdict(command.Context(), *dir, command.OutOrStdout())
			},
		},
	)
	return root
}
