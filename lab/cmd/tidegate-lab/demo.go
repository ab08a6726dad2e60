package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/demo"
)

func newDemo() *cobra.Command {
	var dir string
	var pause bool
	command := &cobra.Command{
		Use:   "demo [SCENARIO]",
		Short: "Show tidegate at work in a lab of its own",
		Long:  "Show tidegate at work in a lab of its own. The first scenario is the default.\n",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			scenario, err := demo.Find(append(args, demo.Scenarios[0].Name)[0])
			if err != nil {
				return err
			}
			return runDemo(command.Context(), scenario, dir, pause, command.OutOrStdout())
		},
	}
	for _, scenario := range demo.Scenarios {
		command.Long += fmt.Sprintf("\n  %-10s%s", scenario.Name, scenario.Summary)
	}
	// This takes the place of the root's flag, which is required.
	command.Flags().StringVar(&dir, "dir", "", "the lab's directory (default a temporary one, kept only after a failure)")
	command.Flags().BoolVar(&pause, "pause", false, "stop halfway, and leave the lab running until Ctrl-C")
	return command
}

func runDemo(ctx context.Context, scenario demo.Scenario, dir string, pause bool, out io.Writer) (err error) {
	config, keep := scenario.Lab(), dir != ""
	if config.Dir = dir; dir == "" {
		if config.Dir, err = os.MkdirTemp("", "tidegate-demo-"); err != nil {
			return fmt.Errorf("create the lab's directory: %w", err)
		}
	}
	if err = locate(&config); err == nil {
		err = play(ctx, scenario, demo.Stage{Config: config, Out: out, EnvFile: filepath.Join(config.Dir, envFile), Pause: pause})
	}
	switch {
	case err != nil && ctx.Err() != nil:
		err = errors.New("the demo was interrupted, and its lab has stopped")
	case err != nil:
		return fmt.Errorf("THE DEMO FAILED: %w\nThe lab has stopped, and its logs are under %s", err, config.Dir)
	}
	if !keep {
		err = errors.Join(err, os.RemoveAll(config.Dir))
	}
	return err
}

// play starts a lab that takes commands as that of up does, and stops it when the scenario is over.
func play(ctx context.Context, scenario demo.Scenario, stage demo.Stage) error {
	listener, err := claim(stage.Config.Dir)
	if err != nil {
		return err
	}
	defer listener.Close()
	fmt.Fprintln(stage.Out, "Starting a real Kubernetes control plane and Temporal on loopback. Kubelets, volumes and AWS are simulated.")
	if stage.Lab, err = lab.Up(ctx, stage.Config); err != nil {
		return err
	}
	defer stage.Lab.Close()
	go serve(listener, stage.Lab)
	if err := writeEnv(stage.EnvFile, stage.Lab.Env(), filepath.Dir(stage.Config.Tidegate), stage.Config.Tools); err != nil {
		return err
	}
	defer os.Remove(stage.EnvFile)
	return scenario.Play(ctx, stage)
}
