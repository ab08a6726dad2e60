package karpenter

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// mirrorLife bounds how long a watch that has died silently can mislead, and how long one
	// outlives its last reader.
	mirrorLife = time.Minute
	pageSize   = 500
)

// mirror follows one pool's claims, which are too large to list on every poll: each may name 600
// instance types. It never reconnects. Once its watch ends, the next reader lists again, and so
// gets either current claims or an error.
type mirror struct {
	mu sync.Mutex
	// claims is nil while nothing is watched.
	claims map[string]*nodeClaim
}

// machines returns a pool's claims, oldest first. They must not be changed.
func (p *Provider) machines(ctx context.Context, name string) ([]*nodeClaim, error) {
	value, _ := p.mirrors.LoadOrStore(name, &mirror{})
	m := value.(*mirror)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.claims == nil {
		if err := p.open(ctx, m, name); err != nil {
			return nil, err
		}
	}
	return slices.SortedFunc(maps.Values(m.claims), func(a, b *nodeClaim) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}), nil
}

// open fills a mirror and starts its watch. The caller holds the mirror's lock.
func (p *Provider) open(ctx context.Context, m *mirror, name string) error {
	claims, selector := map[string]*nodeClaim{}, poolLabel+"="+name
	var page unstructured.UnstructuredList
	for more := true; more; more = page.GetContinue() != "" {
		next, err := p.claims.List(ctx, metav1.ListOptions{LabelSelector: selector, Limit: pageSize, Continue: page.GetContinue()})
		if err != nil {
			return err
		}
		page = *next
		for i := range page.Items {
			if err := store(claims, &page.Items[i]); err != nil {
				return err
			}
		}
	}

	life, end := context.WithTimeout(context.WithoutCancel(ctx), mirrorLife)
	defer context.AfterFunc(ctx, end)() // The caller's context can stop the watch only until this function returns.
	changes, err := p.claims.Watch(life, metav1.ListOptions{LabelSelector: selector, ResourceVersion: page.GetResourceVersion()})
	if err != nil {
		end()
		return err
	}
	m.claims = claims
	go func() {
		defer end()
		defer changes.Stop()
		for m.apply(<-changes.ResultChan()) {
		}
	}()
	return nil
}

// apply reports whether the mirror is still good. A closed watch gives it the zero event.
func (m *mirror) apply(event watch.Event) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch object, ok := event.Object.(*unstructured.Unstructured); {
	case ok && event.Type == watch.Deleted:
		delete(m.claims, object.GetName())
	case !ok || event.Type == watch.Error || store(m.claims, object) != nil:
		m.claims = nil
	}
	return m.claims != nil
}

func store(claims map[string]*nodeClaim, object *unstructured.Unstructured) error {
	object.SetManagedFields(nil)
	c, err := decode[nodeClaim](object)
	if err != nil {
		return err
	}
	c.Spec.Requirements = c.Spec.Requirements.on(corev1.LabelTopologyZone)
	claims[c.Name] = c
	return nil
}
