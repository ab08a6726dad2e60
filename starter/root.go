package starter

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidegate/tidegate/internal/api/input"
)

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "tidegate",
		Short: "Change the capacity of a Kubernetes cluster safely",
		Long: `tidegate replaces, maintains and removes nodes, resizes StatefulSets and leaves availability zones, as Temporal
workflows. Whatever stops one becomes a pause that names its cause and the command that ends it.

Exit codes: 0 fine, 1 error or failed, 2 paused or blockers found, 3 partial or aborted, 4 timed out while running.`,
		Example: `  tidegate plan replace --pool asg/web
  tidegate start replace --pool asg/web --watch
  tidegate status replace-web`,
		Args: subcommand, RunE: help,
		SilenceErrors: true, SilenceUsage: true,
	}
	root.SetOut(c.stdout)
	root.SetErr(c.stderr)
	root.SetFlagErrorFunc(flagError)

	c.kube.KubeConfig, c.kube.Context, c.kube.Namespace = new(""), new(""), new("")
	flags := root.PersistentFlags()
	c.kube.AddFlags(flags)
	flags.Lookup("kubeconfig").Usage = "the kubeconfig `FILE` to use"
	flags.Lookup("context").Usage = "the `NAME` of the kubeconfig's context to use"
	flags.Lookup("namespace").Usage = "the `NAMESPACE` of the StatefulSets to scale; tidegate's own is TIDEGATE_NAMESPACE"
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	// These fail only for a flag that does not exist.
	_ = root.RegisterFlagCompletionFunc("context", offering(c.contexts))
	_ = root.RegisterFlagCompletionFunc("kubeconfig", anyFile)

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Rollouts", c.planCommand(), c.startCommand(), c.listCommand(), c.statusCommand(), c.waitCommand(), c.reportCommand())
	group("Signals", c.signalCommands()...)
	group("Commands that work with Temporal down", c.budgetCommand(), c.freezeCommand(), c.unfreezeCommand(), c.cleanupCommand())
	group("Setup", c.workerCommand(), c.doctorCommand(), c.versionCommand())
	root.SetHelpCommandGroupID("Setup")
	root.SetCompletionCommandGroupID("Setup")
	addCompletion(root)
	addHelp(root)
	return root
}

// addHelp adds cobra's own command. Left alone, it answers an unknown topic with success.
func addHelp(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	cmd, _, _ := root.Find([]string{"help"})
	cmd.Example = "  tidegate help start replace"
	cmd.Args = func(_ *cobra.Command, args []string) error {
		topic, rest, err := root.Find(args)
		if err != nil || !topic.HasSubCommands() {
			return err
		}
		return subcommand(topic, rest)
	}
}

func help(cmd *cobra.Command, _ []string) error { return cmd.Help() }

// subcommand refuses the word that is left over when none of a command's children matched.
func subcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			names = append(names, child.Name())
		}
	}
	return fmt.Errorf("%s has no command %s; %s", cmd.CommandPath(), input.Quote(args[0]), input.Hint(args[0], names))
}

// usualFlags is the annotation with the flags that a command usually needs, as an error shows them.
const usualFlags = "usualFlags"

// operands requires exactly the arguments that a command's Use names.
func operands(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	usage := strings.Join(append([]string{cmd.CommandPath()}, names...), " ")
	if flags := cmd.Annotations[usualFlags]; flags != "" {
		usage += " " + flags
	}
	if endsInList(cmd) {
		names = names[:len(names)-1]
	} else if len(args) > len(names) {
		return fmt.Errorf("unexpected argument %s; the form is %s", input.Quote(args[len(names)]), usage)
	}
	for i, name := range names {
		omitted := i >= len(args)
		if omitted && strings.HasPrefix(name, "[") {
			break
		}
		if omitted || args[i] == "" {
			return fmt.Errorf("%s is missing; the form is %s", strings.Trim(name, "[]"), usage)
		}
	}
	return nil
}

// endsInList reports whether a command's last operand may be given any number of times.
func endsInList(cmd *cobra.Command) bool { return strings.HasSuffix(cmd.Use, "...]") }

func flagError(cmd *cobra.Command, err error) error {
	// The flags of a misspelt command are all unknown, and not the cause.
	if words := cmd.Flags().Args(); cmd.HasSubCommands() && len(words) > 0 {
		return subcommand(cmd, words)
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		if nearest := input.Nearest(unknown.GetSpecifiedName(), names); nearest != "" {
			return fmt.Errorf("%w; did you mean --%s?", err, nearest)
		}
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	}
	return err
}

// choice adds a flag that takes one of a few words, in any letter case, to one of a command's sets of flags.
func choice(cmd *cobra.Command, flags *pflag.FlagSet, name, short, usage string, choices []string, set func(string)) {
	flags.FuncP(name, short, usage, func(word string) error {
		chosen, err := input.Enum(word, choices)
		set(chosen)
		return err
	})
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

// withOutput gives a command, and those under it, the flag -o.
func (c *cli) withOutput(cmd *cobra.Command) *cobra.Command {
	choice(cmd, cmd.PersistentFlags(), "output", "o", "the `FORMAT`: text (the default) or json", []string{"text", "json"}, func(format string) { c.json = format == "json" })
	return cmd
}
