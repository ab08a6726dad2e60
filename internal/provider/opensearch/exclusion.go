package opensearch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/provider/rest"
)

const (
	settingsPath = "/_cluster/settings"
	excludeKey   = "cluster.routing.allocation.exclude._name"
)

// exclusions is the one cluster setting that we change, in its two layers.
type exclusions struct {
	Persistent *layer `json:"persistent,omitempty"`
	Transient  *layer `json:"transient,omitempty"`
}

// layer has nil Names where the setting is unset. Writing nil unsets it.
type layer struct {
	Names *nameList `json:"cluster.routing.allocation.exclude._name"`
}

func (l *layer) names() nameList {
	if l == nil || l.Names == nil {
		return nil
	}
	return *l.Names
}

// nameList holds names and wildcard patterns. The engine returns it as it was given: joined by commas or as an array.
type nameList []string

func (n *nameList) UnmarshalJSON(raw []byte) error {
	var joined string
	if json.Unmarshal(raw, &joined) != nil {
		return json.Unmarshal(raw, (*[]string)(n))
	}
	for name := range strings.SplitSeq(joined, ",") {
		name = strings.TrimSpace(name)
		if name != "" {
			*n = append(*n, name)
		}
	}
	return nil
}

func (n nameList) MarshalJSON() ([]byte, error) { return json.Marshal(strings.Join(n, ",")) }

// exclude adds name to the layer that is in effect. It does so even if a wildcard covers the name,
// as its owner may take that away at any time.
func (s service) exclude(ctx context.Context, name string, record data.Recorder) error {
	if strings.ContainsAny(name, ",*") || name != strings.TrimSpace(name) {
		return fmt.Errorf("%w: the node name %q cannot be written in %s", data.ErrMisconfigured, s.api.Words(name), excludeKey)
	}
	var recorded data.Kind
	return s.editExclusions(ctx, func(now exclusions) (*exclusions, error) {
		change := &exclusions{}
		kind, from, to := data.PersistentExclusion, now.Persistent, &change.Persistent
		if now.Transient != nil && now.Transient.Names != nil {
			kind, from, to = data.TransientExclusion, now.Transient, &change.Transient
		}
		if slices.Contains(from.names(), name) {
			return nil, nil
		}
		if recorded != kind {
			// Recording takes time, so the list is read again before it is written.
			recorded = kind
			return change, record(ctx, data.Undo{Kind: kind, Name: name})
		}
		*to = &layer{new(append(from.names(), name))}
		return change, nil
	})
}

// include takes our names out of the layers that we put them in.
func (s service) include(ctx context.Context, undos []data.Undo) error {
	persistent, transient := named(undos, data.PersistentExclusion), named(undos, data.TransientExclusion)
	if len(persistent)+len(transient) == 0 {
		return nil
	}
	return s.editExclusions(ctx, func(now exclusions) (*exclusions, error) {
		change := exclusions{Persistent: now.Persistent.without(persistent), Transient: now.Transient.without(transient)}
		if change == (exclusions{}) {
			return nil, nil
		}
		// An emptied transient list stays set, as we found it. Unsetting it would expose the persistent one.
		if change.Persistent != nil && len(change.Persistent.names()) == 0 {
			change.Persistent.Names = nil
		}
		return &change, nil
	})
}

// without returns nil if the layer has none of the names.
func (l *layer) without(names []string) *layer {
	kept := slices.DeleteFunc(slices.Clone(l.names()), func(name string) bool { return slices.Contains(names, name) })
	if len(kept) == len(l.names()) {
		return nil
	}
	return &layer{&kept}
}

// editExclusions reads the setting and writes what edit returns, until that is nil. The engine has
// no compare-and-swap, so reading back is how a write that another overwrote is noticed.
func (s service) editExclusions(ctx context.Context, edit func(exclusions) (*exclusions, error)) error {
	for range 6 {
		var now exclusions
		read := rest.Request{Action: "read the allocation exclusions", Path: settingsPath, Query: url.Values{"flat_settings": {"true"}}}
		if err := s.api.Do(ctx, read, &now); err != nil {
			return err
		}
		change, err := edit(now)
		if change == nil || err != nil {
			return err
		}
		if *change == (exclusions{}) {
			continue
		}
		write := rest.Request{Action: "change the allocation exclusions", Method: http.MethodPut, Path: settingsPath, Body: change}
		if err := s.api.Do(ctx, write, nil); err != nil {
			return err
		}
	}
	return errors.New("change the allocation exclusions: something else keeps overwriting " + excludeKey)
}
