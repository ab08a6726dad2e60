package starter

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/tidegate/tidegate/internal/api/input"
	"github.com/tidegate/tidegate/internal/api/spec"
)

// specSource is the ways of giving a spec to plan or start.
type specSource struct {
	*cli
	verb string
	use  func(context.Context, spec.Spec) error
	file string
}

// attach gives a command the flag -f and the short forms.
func (s *specSource) attach(cmd *cobra.Command) {
	s.verb = cmd.Name()
	cmd.Flags().StringVarP(&s.file, "filename", "f", "", "the spec `FILE`, in YAML or JSON; - is standard input")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json") // This fails only for a flag that does not exist.
	cmd.Args = subcommand
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if s.file == "" {
			return fmt.Errorf("%s needs -f FILE, or one of replace, scale-down, scale and evacuate", s.verb)
		}
		decoded, err := s.readFile(cmd.Context())
		if err != nil {
			return err
		}
		if given := *s.kube.Namespace; given != "" && decoded.Namespace != "" && given != decoded.Namespace {
			return fmt.Errorf("the spec's namespace is %s, but --namespace is %s", decoded.Namespace, input.Quote(given))
		}
		return s.use(cmd.Context(), decoded)
	}
	cmd.AddCommand(s.replace(), s.scaleDown(), s.scale(), s.evacuate())
}

func (s *specSource) readFile(ctx context.Context) (spec.Spec, error) {
	data, err := unlessInterrupted(ctx, func() ([]byte, error) {
		if s.file == "-" {
			return input.ReadAll(s.stdin)
		}
		file, err := os.Open(s.file)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return input.ReadAll(file)
	})
	var decoded spec.Spec
	if err == nil {
		decoded, err = spec.Decode(data, "")
	}
	if err == nil {
		return decoded, nil
	}
	if path, ok := errors.AsType[*os.PathError](err); ok {
		err = path.Err
	}
	if s.file == "-" {
		return decoded, fmt.Errorf("the spec on standard input: %w", err)
	}
	return decoded, fmt.Errorf("the spec %s: %w", s.file, err)
}

// form returns a short form, whose flags fill d. Then finish adds to it what they cannot.
func (s *specSource) form(use, short, example string, d *draft, finish func(args []string) error) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Example: "  tidegate " + s.verb + " " + example,
		Args: operands,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := finish(args); err != nil {
				return err
			}
			decoded, err := decodeMade(*d)
			if err != nil {
				return err
			}
			return s.use(cmd.Context(), decoded)
		},
	}
	d.Budget.addFlags(cmd.Flags(), d.Kind.OnNodes(), d.Kind.OnSets())
	if d.Kind.OnNodes() {
		addStartFirstFlag(cmd, &d.StartFirst)
	}
	return cmd
}

func addPoolFlag(cmd *cobra.Command, d *draft) {
	cmd.Flags().StringSliceVar(&d.Pools, "pool", nil, "a `POOL` to work on, as asg/NAME or nodepool/NAME; may be repeated")
}

var errNoSize = errors.New("--to is required: the size to reach")

func (s *specSource) replace() *cobra.Command {
	d, all := &draft{Kind: spec.ReplaceNodes}, false
	cmd := s.form("replace", "Replace the drifted nodes of pools", "replace --pool asg/web --max-disrupted 2", d, func([]string) error {
		if all {
			d.Select = spec.SelectAll
		}
		return nil
	})
	addPoolFlag(cmd, d)
	cmd.Flags().BoolVar(&all, "all", false, "replace every node, drifted or not")
	strategies := []string{string(spec.ReplaceThenTerminate), string(spec.TerminateOnly)}
	choice(cmd, "strategy", "", "the `STRATEGY`: ReplaceThenTerminate (the default) or TerminateOnly", strategies, func(word string) { d.Strategy = &word })
	return cmd
}

func (s *specSource) scaleDown() *cobra.Command {
	d := &draft{Kind: spec.ScaleDownNodes}
	cmd := s.form("scale-down", "Remove nodes from pools", "scale-down --pool asg/web --to 6", d, func([]string) error {
		if d.To == nil {
			return errNoSize
		}
		return nil
	})
	addPoolFlag(cmd, d)
	optional(cmd.Flags(), &d.To, "to", "keep `N` nodes, over all the pools")
	return cmd
}

func (s *specSource) scale() *cobra.Command {
	d := &draft{Kind: spec.ScaleStatefulSets}
	var to *string
	cmd := s.form("scale SET", "Resize a StatefulSet", "scale data --to 6 -n search", d, func(args []string) (err error) {
		if to == nil {
			return errNoSize
		}
		d.Sets = []draftSet{{Name: args[0], Replicas: to}}
		d.Namespace, _, err = s.kube.ToRawKubeConfigLoader().Namespace()
		if err != nil {
			return fmt.Errorf("read the kubeconfig: %w", err)
		}
		return nil
	})
	optional(cmd.Flags(), &to, "to", "resize it to `N` replicas")
	return cmd
}

func (s *specSource) evacuate() *cobra.Command {
	d, fenceOnly := &draft{Kind: spec.EvacuateZone}, false
	cmd := s.form("evacuate ZONE", "Close an availability zone and move its pods out", "evacuate us-east-1c --respread", d, func(args []string) error {
		d.Zone = args[0]
		if fenceOnly {
			d.Mode = spec.ModeFence
		}
		return nil
	})
	cmd.Flags().BoolVar(&fenceOnly, "fence-only", false, "close the zone and move nothing")
	cmd.Flags().BoolVar(&d.Respread, "respread", false, "let pods with hard zone spread use the remaining zones")
	return cmd
}
