package owner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tidegate/tidegate/internal/api/input"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/text"
)

// Refusal is the error for a name that stands for nothing which can be resized.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// candidate is a StatefulSet of the namespace.
type candidate struct {
	name     string
	replicas int
	owner    ledger.Owner
	// aliases are the words for the owner's resource, as kubectl takes them.
	aliases  []string
	scalable bool
}

// Find returns the ledger's record, at its present size, of each set that a spec names.
func (c Client) Find(ctx context.Context, wanted []spec.Set) ([]ledger.Set, error) {
	list, err := c.Kube.AppsV1().StatefulSets(c.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the StatefulSets of namespace %s: %w", c.Namespace, err)
	}
	var candidates []candidate
	for i := range list.Items {
		candidates = append(candidates, candidateOf(&list.Items[i]))
	}
	sets := make([]ledger.Set, len(wanted))
	for i, want := range wanted {
		sets[i], err = c.find(ctx, want, candidates)
		if err != nil {
			return nil, fmt.Errorf("sets[%d].name: %w", i, err)
		}
	}
	readings, err := c.Read(ctx, sets)
	for i, reading := range readings {
		if reading.Missing {
			return nil, Refusal(fmt.Sprintf("sets[%d].name: %s is being removed: its owner is gone, or no longer lists it", i, sets[i].StatefulSet))
		}
		sets[i].From, sets[i].Size = reading.Size, reading.Size
		if err := c.checkMeaning(ctx, sets[i], candidates); err != nil {
			return nil, fmt.Errorf("sets[%d].name: %w", i, err)
		}
	}
	return sets, err
}

func candidateOf(set *appsv1.StatefulSet) candidate {
	found := candidate{name: set.Name, replicas: int(ptr.Deref(set.Spec.Replicas, 1))}
	if ref := metav1.GetControllerOfNoCopy(set); ref != nil {
		found.owner = ledger.Owner{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name}
		if nodeSet, ok := strings.CutPrefix(set.Name, ref.Name+nodeSetInfix); ok && kindOf(ref.APIVersion, ref.Kind).GroupKind() == elasticsearch {
			found.owner.NodeSet = nodeSet
		}
	}
	return found
}

func (c Client) find(ctx context.Context, want spec.Set, candidates []candidate) (ledger.Set, error) {
	target := want.Target()
	var matches []candidate
	var spellings []string
	for _, one := range candidates {
		plain := target.Resource == ""
		if plain || one.owner.Name == "" {
			spellings = append(spellings, one.name)
		} else {
			spellings = append(spellings, spec.Target{Resource: strings.ToLower(one.owner.Kind), Name: one.owner.Name, NodeSet: one.owner.NodeSet}.String())
		}
		if plain && one.name != target.Name || !plain && (one.owner.Name != target.Name || one.owner.NodeSet != target.NodeSet) {
			continue
		}
		if err := c.discover(&one); err != nil {
			return ledger.Set{}, err
		}
		if plain || slices.Contains(one.aliases, target.Resource) && (target.Group == "" || target.Group == kindOf(one.owner.APIVersion, "").Group) {
			matches = append(matches, one)
		}
	}
	switch {
	case len(candidates) == 0:
		return ledger.Set{}, c.emptyNamespace(ctx)
	case len(matches) == 0:
		return ledger.Set{}, Refusal(fmt.Sprintf("namespace %s has no StatefulSet for %s; %s", c.Namespace, input.Quote(want.Name), input.Hint(want.Name, spellings)))
	case len(matches) > 1:
		var names []string
		for _, m := range matches {
			names = append(names, m.name)
		}
		return ledger.Set{}, Refusal(fmt.Sprintf("%s has the StatefulSets %s; name the one that its size applies to", want.Name, text.List(names, 5)))
	}
	found := matches[0]
	if found.owner.Name != "" && found.owner.NodeSet == "" && !found.scalable {
		return ledger.Set{}, Refusal(fmt.Sprintf("StatefulSet %s belongs to %s %s, which has no scale subresource; change the size there", found.name, found.owner.Kind, found.owner.Name))
	}
	err := c.learnScaleDown(ctx, &found.owner, want.Replicas)
	return ledger.Set{Set: want, StatefulSet: found.name, Owner: found.owner}, err
}

// discover asks the API server about the resource of a candidate's owner.
func (c Client) discover(one *candidate) error {
	if one.owner.Name == "" {
		return nil
	}
	one.aliases = []string{strings.ToLower(one.owner.Kind)}
	list, err := c.Kube.Discovery().ServerResourcesForGroupVersion(one.owner.APIVersion)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("discover the resources of %s: %w", one.owner.APIVersion, err)
	}
	for _, r := range list.APIResources {
		if r.Kind == one.owner.Kind && r.Namespaced && !strings.Contains(r.Name, "/") {
			one.owner.Resource, one.aliases = r.Name, slices.Concat(one.aliases, r.ShortNames, []string{r.Name, r.SingularName})
			one.scalable = slices.ContainsFunc(list.APIResources, func(sub metav1.APIResource) bool { return sub.Name == r.Name+"/scale" })
		}
	}
	return nil
}

// emptyNamespace tells a namespace without sets from a misspelt one.
func (c Client) emptyNamespace(ctx context.Context) error {
	list, err := c.Kube.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list namespaces: %w", err)
	}
	var names []string
	for _, namespace := range list.Items {
		names = append(names, namespace.Name)
	}
	if slices.Contains(names, c.Namespace) {
		return Refusal("namespace " + c.Namespace + " has no StatefulSets")
	}
	return Refusal(fmt.Sprintf("namespace %s does not exist; %s", c.Namespace, input.Hint(c.Namespace, names)))
}
