package starter

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/utils/ptr"

	"github.com/tidegate/tidegate/internal/api/spec"
)

// specSource is the ways of giving a spec to plan or start.
type specSource struct {
	*cli
	verb string
	// use gets the spec, and the ID of its rollout.
	use  func(ctx context.Context, id string, s spec.Spec) error
	file string
	id   *string
	// draft is what the flags give, whichever form is run.
	draft draft
}

// attach gives a command the flags -f and --id, and the short forms.
func (s *specSource) attach(cmd *cobra.Command) {
	s.verb = cmd.Name()
	optional(cmd.PersistentFlags(), &s.id, "id", "the rollout's `ID`; by default its kind and subject, such as replace-web")
	cmd.Flags().StringVarP(&s.file, "filename", "f", "", "the spec `FILE`, in YAML or JSON, whose fields the other flags override; - is standard input")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json") // This fails only for a flag that does not exist.
	s.addSpecFlags(cmd, spec.Kinds()...)
	cmd.Args = subcommand
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if s.file == "" {
			return fmt.Errorf("%s needs -f FILE, or one of replace, maintain, scale-down, scale and evacuate", s.verb)
		}
		return s.runFile(cmd)
	}
	cmd.AddCommand(s.replace(), s.maintain(), s.scaleDown(), s.scale(), s.evacuate())
}

// run lays the flags over a file and uses the result. A short form has the zero specFile.
func (s *specSource) run(ctx context.Context, file specFile) error {
	d := s.draft
	if d.Kind == spec.ReplaceNodes && d.Nodes != nil && d.Select == "" {
		d.Select = spec.SelectAll
	}
	// A spec must name its pools, and only the cluster knows those of --node. A placeholder lets the spec be validated first.
	inPlace := d.Kind.InPlace() || file.given.Kind.InPlace()
	needsPools := d.Nodes != nil && d.Pools == nil && file.given.Pools == nil && !inPlace
	if needsPools {
		d = d.withPools("asg/unknown")
	}
	wanted, err := d.decodeOver(file.data)
	if err != nil {
		return file.blame(err)
	}
	id := ptr.Deref(s.id, d.defaultID(wanted))
	if err := checkID(id); err != nil {
		return err
	}
	if needsPools {
		if wanted.Pools, err = s.findPools(ctx, id, wanted); err != nil {
			return err
		}
	}
	return s.draft.reword(s.use(ctx, id, wanted))
}

// form returns a kind's short form. Its finish checks the flags, and adds to the draft what they cannot.
func (s *specSource) form(kind spec.Kind, use, flags, short, example string, finish func(args []string) error) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Example: "  tidegate " + s.verb + " " + example,
		Args: operands, Annotations: map[string]string{usualFlags: flags},
		RunE: func(cmd *cobra.Command, args []string) error {
			s.draft.Kind = kind
			if err := finish(args); err != nil {
				return err
			}
			return s.run(cmd.Context(), specFile{})
		},
	}
	s.addSpecFlags(cmd, kind)
	return cmd
}

var (
	errNoSize       = errors.New("--to is required: the size to reach")
	errSizeAndNodes = errors.New("--to cannot be combined with --node; give one of them")
)

func (s *specSource) replace() *cobra.Command {
	const short = "Replace the drifted nodes of pools, or the nodes that you name"
	return s.form(spec.ReplaceNodes, "replace", "--pool POOL", short, "replace --pool asg/web --max-disrupted 2", func([]string) error {
		if s.draft.Pools == nil && s.draft.Nodes == nil {
			return errors.New("--pool is required, unless --node names the nodes to replace")
		}
		return nil
	})
}

func (s *specSource) maintain() *cobra.Command {
	const short = "Empty nodes for a reboot or a repair, and put them back in service"
	return s.form(spec.MaintainNodes, "maintain", "--node NODE", short, "maintain --selector rack=7 --hook reboot", func([]string) error {
		switch d := s.draft; {
		case d.Nodes == nil && d.NodeSelector == nil:
			return errors.New("--node or --selector is required: the nodes to maintain")
		case d.Nodes != nil && d.NodeSelector != nil:
			return errors.New("--selector cannot be combined with --node; give one of them")
		}
		return nil
	})
}

func (s *specSource) scaleDown() *cobra.Command {
	const short = "Remove nodes from pools"
	return s.form(spec.ScaleDownNodes, "scale-down", "--pool POOL --to N", short, "scale-down --pool asg/web --to 6", func([]string) error {
		switch d := s.draft; {
		case d.To == nil && d.Nodes == nil:
			return errors.New("--to is required, unless --node names the nodes to remove")
		case d.To != nil && d.Nodes != nil:
			return errSizeAndNodes
		}
		return nil
	})
}

func (s *specSource) scale() *cobra.Command {
	return s.form(spec.ScaleStatefulSets, "scale SET", "--to N", "Resize a StatefulSet", "scale data --to 6 -n search", func(args []string) (err error) {
		d := &s.draft
		if d.To == nil {
			return errNoSize
		}
		d.resize(spec.Set{Name: args[0]})
		d.Namespace, _, err = s.kube.ToRawKubeConfigLoader().Namespace()
		if err != nil {
			return fmt.Errorf("read the kubeconfig: %w", err)
		}
		return nil
	})
}

func (s *specSource) evacuate() *cobra.Command {
	const short = "Close an availability zone and move its pods out"
	return s.form(spec.EvacuateZone, "evacuate ZONE", "", short, "evacuate us-east-1c --respread", func(args []string) error {
		s.draft.Zone = args[0]
		return nil
	})
}
