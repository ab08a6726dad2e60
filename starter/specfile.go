package starter

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidegate/tidegate/internal/api/input"
	"github.com/tidegate/tidegate/internal/api/spec"
)

// specFile is the file that -f names.
type specFile struct {
	name string
	data []byte
	// given has the file's own fields, not yet validated and with no defaults.
	given spec.Spec
}

// runFile uses the spec of -f, as the other flags change it.
func (s *specSource) runFile(cmd *cobra.Command) error {
	file := specFile{name: s.file}
	if err := s.read(cmd.Context(), &file); err != nil {
		return file.blame(err)
	}
	if err := checkFlagsSuit(cmd, file.given.Kind); err != nil {
		return err
	}
	if given, own := *s.kube.Namespace, file.given.Namespace; given != "" && own != "" && given != own {
		return fmt.Errorf("the spec's namespace is %s, but --namespace is %s", own, input.Quote(given))
	}
	if err := s.draft.fitTo(file.given); err != nil {
		return err
	}
	return s.run(cmd.Context(), file)
}

func (s *specSource) read(ctx context.Context, file *specFile) (err error) {
	file.data, err = unlessInterrupted(ctx, func() ([]byte, error) {
		if file.name == "-" {
			return input.ReadAll(s.stdin)
		}
		opened, err := os.Open(file.name)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		return input.ReadAll(opened)
	})
	if err != nil {
		return err
	}
	_, err = input.Decode(file.data, &file.given)
	return err
}

// blame says whether a fault is in the file or in a flag.
func (f specFile) blame(err error) error {
	fault, located := errors.AsType[*input.Error](err)
	if f.name == "" || located && fault.Line == input.OverrideLine {
		return inFlagTerms(err)
	}
	if path, ok := errors.AsType[*os.PathError](err); ok {
		err = path.Err
	}
	if f.name == "-" {
		return fmt.Errorf("the spec on standard input: %w", err)
	}
	return fmt.Errorf("the spec %s: %w", f.name, err)
}

// checkFlagsSuit refuses a flag that only the short forms of other kinds take.
func checkFlagsSuit(cmd *cobra.Command, kind spec.Kind) (err error) {
	if !kind.Known() {
		return nil // The decoder says so.
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		suitsKind, suitsAnyKind := false, false
		for _, form := range cmd.Commands() {
			if form.Flag(flag.Name) != nil {
				suitsKind = suitsKind || form.Name() == kind.Command()
				suitsAnyKind = true
			}
		}
		if suitsAnyKind && !suitsKind {
			err = fmt.Errorf("--%s does not apply to the spec's kind, %s; see %s %s --help", flag.Name, kind, cmd.CommandPath(), kind.Command())
		}
	})
	return err
}

// fitTo readies the draft to override a file's fields, and refuses a flag that could mean several of them.
func (d *draft) fitTo(file spec.Spec) error {
	d.Kind = file.Kind
	switch {
	case d.Canary != draftStage{} && len(file.Canary) > 1:
		return fmt.Errorf("--canary and --soak change one stage, and the spec's canary has %d; edit the spec", len(file.Canary))
	case d.To != nil && d.Nodes != nil:
		return errSizeAndNodes
	case d.Nodes != nil && file.To != nil:
		return errors.New("--node cannot be combined with the spec's field to; give one of them")
	case d.To == nil || !file.Kind.OnSets():
		return nil
	case len(file.Sets) != 1:
		return fmt.Errorf("--to resizes one set, and the spec has %d; edit the spec", len(file.Sets))
	}
	d.resize(file.Sets[0])
	return nil
}
