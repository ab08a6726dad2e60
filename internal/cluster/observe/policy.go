package observe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/provider/prometheus"
)

// ErrPolicy is wrapped when there is a policy and it cannot be understood.
var ErrPolicy = errors.New("cannot be read")

type parsedPolicy struct {
	source *corev1.ConfigMap
	policy *policy.Policy
	err    error
}

// Policy returns the cluster's policy as last seen. A cluster without one has the empty policy.
func (w *World) Policy() (*policy.Policy, error) {
	source := w.Cache.ConfigMap(policy.ConfigMapName)
	w.mu.Lock()
	defer w.mu.Unlock()
	if source != w.policy.source || w.policy == (parsedPolicy{}) {
		w.policy = parsedPolicy{source: source}
		w.policy.policy, w.policy.err = ParsePolicy(source)
		if w.policy.err != nil {
			w.policy.err = fmt.Errorf("the policy (ConfigMap %s/%s) %w: %w", w.Namespace, policy.ConfigMapName, ErrPolicy, w.policy.err)
		}
	}
	return w.policy.policy, w.policy.err
}

// ParsePolicy reads the policy in a ConfigMap, which may be nil.
func ParsePolicy(source *corev1.ConfigMap) (*policy.Policy, error) {
	if source == nil {
		return policy.Parse(nil)
	}
	if data, ok := source.Data[policy.ConfigMapKey]; ok {
		return policy.Parse([]byte(data))
	}
	// kubectl stores a file that is not UTF-8 as binary data.
	if data, ok := source.BinaryData[policy.ConfigMapKey]; ok {
		return policy.Parse(data)
	}
	// Rules under a misspelt key would otherwise be ignored without a word.
	if keys := slices.Concat(slices.Sorted(maps.Keys(source.Data)), slices.Sorted(maps.Keys(source.BinaryData))); len(keys) > 0 {
		return nil, fmt.Errorf("it has the key %s, and must have %s", text.List(keys, 3), policy.ConfigMapKey)
	}
	return policy.Parse(nil)
}

// question names something that is polled for a pass or a failure: a check, or the webhook for a namespace.
type question struct {
	check     string
	query     policy.Prometheus
	namespace string
}

// polledAnswer returns the shared reading of a question, which ask renews.
func (w *World) polledAnswer(q question, ask func(context.Context) error) *polled[struct{}] {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.answers[q] == nil {
		read := func(ctx context.Context) (struct{}, error) { return struct{}{}, ask(ctx) }
		w.answers[q] = &polled[struct{}]{read: read, renewed: w.polls.fire}
	}
	return w.answers[q]
}

// failing runs the checks, and returns the error text of each that fails.
func (w *World) failing(ctx context.Context, checks []policy.Check, fresh bool) map[string]string {
	failing := map[string]string{}
	for _, c := range checks {
		p := w.polledAnswer(question{check: c.Name, query: c.Prometheus}, func(ctx context.Context) error { return prometheus.Run(ctx, c) })
		var err error
		if fresh {
			_, err = p.fresh(ctx)
		} else {
			_, err = p.get(ctx, w.Interval)
		}
		if err != nil {
			failing[c.Name] = err.Error()
		}
	}
	return failing
}

// Webhook says why the API server does not reach our webhook for a namespace's pods, or nil if it
// does. The namespace may be "" for none in particular.
func (w *World) Webhook(ctx context.Context, namespace string) error {
	p := w.polledAnswer(question{namespace: namespace}, func(ctx context.Context) error { return w.Probe(ctx, w.Kube, namespace) })
	_, err := p.get(ctx, w.Interval)
	return err
}
