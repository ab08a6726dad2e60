package ledgerstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/text"
)

// ErrNoNamespace means that the ledger's namespace does not exist.
var ErrNoNamespace = errors.New("its namespace does not exist")

// Ensure creates the ledger if there is none. It refuses while nodes carry marks: the lost ledger
// had holds on them, and an empty one would hand out their slots again.
func (s *Store) Ensure(ctx context.Context) error {
	if _, err := s.Read(ctx); !errors.Is(err, ErrMissing) {
		return err
	}
	marked, err := s.markedRollouts(ctx)
	if err != nil {
		return err
	}
	if len(marked) == 0 {
		return s.Replace(ctx, ledger.New())
	}
	// The marks may be those of a rollout that has created the ledger since the first read.
	_, err = s.Read(ctx)
	if errors.Is(err, ErrMissing) {
		return fmt.Errorf("%w, but nodes carry the marks of %s", err, text.List(marked, 3))
	}
	return err
}

// Replace stores l in place of a ledger that is missing or damaged. It leaves a readable one alone.
func (s *Store) Replace(ctx context.Context, l *ledger.Ledger) error {
	base := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: Name}}
	v, err := s.fetch(ctx)
	switch {
	case errors.Is(err, ErrMissing):
	case err != nil:
		return err
	case errors.Is(v.err, ErrDamaged):
		base = v.object
	default:
		return v.err
	}
	object, err := s.encode(base, l)
	if err != nil {
		return err
	}
	if v == nil {
		_, err = s.configMaps().Create(ctx, object, metav1.CreateOptions{})
	} else {
		_, err = s.configMaps().Update(ctx, object, metav1.UpdateOptions{})
	}
	switch {
	case apierrors.IsNotFound(err):
		return fmt.Errorf("create %s: %w", s, ErrNoNamespace)
	case err != nil && !apierrors.IsAlreadyExists(err):
		return fmt.Errorf("create %s: %w", s, err)
	}
	return nil
}

func (s *Store) markedRollouts(ctx context.Context) ([]string, error) {
	nodes, err := s.MarkedNodes(ctx)
	var ids []string
	for _, node := range nodes {
		ids = append(ids, mark.Rollouts(node)...)
	}
	slices.Sort(ids)
	return slices.Compact(ids), err
}

// MarkedNodes asks the API server for the nodes that carry any rollout's marks.
func (s *Store) MarkedNodes(ctx context.Context) ([]*corev1.Node, error) {
	return s.Nodes(ctx, func(node *corev1.Node) bool { return len(mark.Rollouts(node)) > 0 })
}

// Nodes asks the API server for the nodes, a page at a time, and returns the wanted ones.
func (s *Store) Nodes(ctx context.Context, wanted func(*corev1.Node) bool) ([]*corev1.Node, error) {
	var nodes []*corev1.Node
	err := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return s.client.CoreV1().Nodes().List(ctx, opts)
	}).EachListItem(ctx, metav1.ListOptions{}, func(obj runtime.Object) error {
		if node := obj.(*corev1.Node); wanted(node) {
			nodes = append(nodes, node)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	return nodes, nil
}
