// Package ledger keeps the hold.Book in one ConfigMap, which it changes by compare-and-swap.
package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/tidegate/tidegate/internal/hold"
)

// Name is the ConfigMap's name.
const Name = "tidegate-ledger"

const dataKey = "ledger.json"

var (
	// ErrMissing means that there is no ledger: no rollout has run yet, or it was deleted.
	ErrMissing = errors.New("does not exist")
	// ErrDamaged means that the ledger's content cannot be read.
	ErrDamaged = errors.New("is damaged")
)

// Store reads and changes the ledger. The books that it returns are shared, and must not be changed.
type Store struct {
	client    kubernetes.Interface
	namespace string

	// writing makes this process's writers queue instead of defeating each other's swaps.
	writing chan struct{}

	mu     sync.Mutex
	latest *version
}

// version is the ledger at one resource version.
type version struct {
	object *corev1.ConfigMap
	book   *hold.Book
	err    error
}

// New returns the store of the ledger in a namespace.
func New(client kubernetes.Interface, namespace string) *Store {
	return &Store{client: client, namespace: namespace, writing: make(chan struct{}, 1)}
}

func (s *Store) String() string { return "the ledger (ConfigMap " + s.namespace + "/" + Name + ")" }

// Read asks the API server for the ledger.
func (s *Store) Read(ctx context.Context) (*hold.Book, error) {
	v, err := s.fetch(ctx)
	if err != nil {
		return nil, err
	}
	return v.book, v.err
}

// Latest returns the newer of a watch's copy of the ConfigMap and the last one that the store has
// seen. It asks the API server only when the watch has none, since that may be a deletion or mere lag.
func (s *Store) Latest(ctx context.Context, watched *corev1.ConfigMap) (*hold.Book, error) {
	if watched == nil {
		return s.Read(ctx)
	}
	v := s.observe(watched)
	return v.book, v.err
}

// Update applies change to a copy of the current book and stores the result, which it returns.
// After a conflict it calls change again on the newer book. An error from change stores nothing.
func (s *Store) Update(ctx context.Context, change func(*hold.Book) error) (*hold.Book, error) {
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
	case <-ctx.Done():
		return nil, fmt.Errorf("write %s: %w", s, ctx.Err())
	}

	s.mu.Lock()
	v := s.latest
	s.mu.Unlock()
	// Only a swap proves that a remembered copy is current. Any other outcome needs a fetched one.
	for fetched := false; ; fetched = true {
		if v != nil {
			book, swapped, err := s.apply(ctx, v, change)
			if swapped || fetched && !apierrors.IsConflict(err) {
				return book, err
			}
		}
		var err error
		if v, err = s.fetch(ctx); err != nil {
			return nil, err
		}
	}
}

// apply reports whether it wrote, or may have: a write whose reply is lost must not be repeated blindly.
func (s *Store) apply(ctx context.Context, v *version, change func(*hold.Book) error) (*hold.Book, bool, error) {
	if v.err != nil {
		return nil, false, v.err
	}
	book := v.book.Clone()
	if err := change(book); err != nil {
		return nil, false, err
	}
	object, err := s.encode(v.object, book)
	if err != nil || object.Data[dataKey] == v.object.Data[dataKey] {
		return v.book, false, err
	}
	object, err = s.configMaps().Update(ctx, object, metav1.UpdateOptions{})
	if err != nil {
		stale := apierrors.IsConflict(err) || apierrors.IsNotFound(err)
		return nil, !stale, fmt.Errorf("write %s: %w", s, err)
	}
	s.remember(&version{object: object, book: book})
	return book, true, nil
}

func (s *Store) fetch(ctx context.Context) (*version, error) {
	object, err := s.configMaps().Get(ctx, Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%s %w", s, ErrMissing)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", s, err)
	}
	return s.observe(object), nil
}

// observe returns the newest version known, decoding object only if it is that.
func (s *Store) observe(object *corev1.ConfigMap) *version {
	s.mu.Lock()
	latest := s.latest
	s.mu.Unlock()
	if !newer(object, latest) {
		return latest
	}
	v := &version{object: object}
	v.book, v.err = hold.Decode([]byte(object.Data[dataKey]))
	switch {
	case errors.Is(v.err, hold.ErrNewer):
		v.err = fmt.Errorf("%s was %w", s, v.err)
	case v.err != nil:
		v.err = fmt.Errorf("%s %w: %w", s, ErrDamaged, v.err)
	}
	return s.remember(v)
}

func (s *Store) remember(v *version) *version {
	s.mu.Lock()
	defer s.mu.Unlock()
	if newer(v.object, s.latest) {
		s.latest = v
	}
	return s.latest
}

func newer(object *corev1.ConfigMap, than *version) bool {
	if than == nil {
		return true
	}
	order, err := resourceversion.CompareResourceVersion(object.ResourceVersion, than.object.ResourceVersion)
	return err != nil || order > 0
}

func (s *Store) encode(base *corev1.ConfigMap, book *hold.Book) (*corev1.ConfigMap, error) {
	data, err := json.Marshal(book)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", s, err)
	}
	return &corev1.ConfigMap{ObjectMeta: *base.ObjectMeta.DeepCopy(), Data: map[string]string{dataKey: string(data)}}, nil
}

func (s *Store) configMaps() typedcorev1.ConfigMapInterface {
	return s.client.CoreV1().ConfigMaps(s.namespace)
}
