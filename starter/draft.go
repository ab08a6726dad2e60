package starter

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidegate/tidegate/internal/api/input"
	"github.com/tidegate/tidegate/internal/api/spec"
)

// draft is a spec as flags give it. Its values stay text, for spec.Decode to judge as it does a file's.
type draft struct {
	Kind       spec.Kind   `json:"kind"`
	Pools      []string    `json:"pools,omitempty"`
	Strategy   *string     `json:"strategy,omitempty"`
	Select     spec.Select `json:"select,omitempty"`
	To         *string     `json:"to,omitempty"`
	Zone       string      `json:"zone,omitempty"`
	Mode       spec.Mode   `json:"mode,omitempty"`
	Respread   bool        `json:"respread,omitempty"`
	Namespace  string      `json:"namespace,omitempty"`
	Sets       []draftSet  `json:"sets,omitempty"`
	Budget     draftBudget `json:"budget,omitzero"`
	StartFirst string      `json:"startFirst,omitempty"`
}

type draftSet struct {
	Name     string  `json:"name"`
	Replicas *string `json:"replicas"`
}

type draftBudget struct {
	MaxDisrupted   *string `json:"maxDisrupted,omitempty"`
	MaxSurge       *string `json:"maxSurge,omitempty"`
	MaxZones       *string `json:"maxZones,omitempty"`
	MaxUnavailable *string `json:"maxUnavailable,omitempty"`
	RaiseSurge     *bool   `json:"raiseSurge,omitempty"`
}

// optional adds a flag whose value is nil unless it is given.
func optional(flags *pflag.FlagSet, value **string, name, usage string) {
	flags.Func(name, usage, func(given string) error {
		*value = &given
		return nil
	})
}

// addFlags adds the flags that suit node rollouts, StatefulSet rollouts, or both.
func (b *draftBudget) addFlags(flags *pflag.FlagSet, nodes, sets bool) {
	optional(flags, &b.MaxSurge, "max-surge", "allow `N` extra nodes (a count or a percentage) or pods (a count) at once")
	if nodes {
		optional(flags, &b.MaxDisrupted, "max-disrupted", "allow `N` nodes out of service at once: a count or a percentage")
		optional(flags, &b.MaxZones, "max-zones", "allow nodes in flight in `N` zones at once")
	}
	if sets {
		optional(flags, &b.MaxUnavailable, "max-unavailable", "let a StatefulSet's ready pods fall `N` below the target")
		flags.BoolFunc("raise-surge", "let stuck StatefulSets use the smallest surge that finishes", func(given string) error {
			raise, err := strconv.ParseBool(given)
			if err != nil {
				return errors.New("expected true or false")
			}
			b.RaiseSurge = &raise
			return nil
		})
	}
}

func addStartFirstFlag(cmd *cobra.Command, value *string) {
	const usage = "`WHEN` to start a pod's successor before its eviction: Auto (the default), Always or Never"
	choice(cmd, "start-first", "", usage, input.Choices(reflect.TypeFor[spec.StartFirst]()), func(word string) { *value = word })
}

// flagOf names what stands for each field on the command line.
var flagOf = map[string]string{
	"pools": "--pool", "strategy": "--strategy", "to": "--to", "replicas": "--to", "namespace": "--namespace",
	"maxDisrupted": "--max-disrupted", "maxSurge": "--max-surge", "maxZones": "--max-zones", "maxUnavailable": "--max-unavailable",
	"reason": "--reason", "zone": "ZONE", "name": "SET", "pause": "PAUSE", "node": "NODE", "pod": "NS/POD",
}

// inFlagTerms rewords a fault in a document that was made from flags.
func inFlagTerms(err error) error {
	fault, ok := errors.AsType[*input.Error](err)
	if !ok {
		return err
	}
	field, _, _ := strings.Cut(fault.Path[strings.LastIndex(fault.Path, ".")+1:], "[")
	return &input.Error{Path: cmp.Or(flagOf[field], fault.Path), Err: fault.Err}
}

// decodeMade validates a spec that was built from flags or changed by them.
func decodeMade[S draft | spec.Spec](made S) (spec.Spec, error) {
	data, err := json.Marshal(made)
	if err != nil {
		return spec.Spec{}, fmt.Errorf("encode the spec: %w", err)
	}
	s, err := spec.Decode(data, "")
	return s, inFlagTerms(err)
}
