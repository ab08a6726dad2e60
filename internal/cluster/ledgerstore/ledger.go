// Package ledgerstore keeps the ledger in one ConfigMap, which it changes by compare-and-swap.
package ledgerstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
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

// OrEmpty turns the result of reading a ledger that does not exist yet into an empty ledger.
func OrEmpty(l *ledger.Ledger, err error) (*ledger.Ledger, error) {
	if errors.Is(err, ErrMissing) {
		return ledger.New(), nil
	}
	return l, err
}

// Store reads and changes the ledger. The ledgers that it returns are shared, and must not be changed.
type Store struct {
	client    kubernetes.Interface
	namespace string

	// sent is the last write. The watch often shows it before its reply does, and it need not be decoded.
	sent atomic.Pointer[version]

	mu     sync.Mutex
	latest *version
	// queue has the updates that wait for the next write, and writing is set while a writer runs.
	queue   []*edit
	writing bool
}

// version is the ledger at one resource version.
type version struct {
	object *corev1.ConfigMap
	ledger *ledger.Ledger
	err    error
}

// New returns the store of the ledger in a namespace.
func New(client kubernetes.Interface, namespace string) *Store {
	return &Store{client: client, namespace: namespace}
}

func (s *Store) String() string { return "the ledger (ConfigMap " + s.namespace + "/" + Name + ")" }

// Read asks the API server for the ledger.
func (s *Store) Read(ctx context.Context) (*ledger.Ledger, error) {
	v, err := s.fetch(ctx)
	if err != nil {
		return nil, err
	}
	return v.ledger, v.err
}

// Latest returns the newer of a watch's copy of the ConfigMap and the last one that the store has
// seen. It asks the API server only when the watch has none, since that may be a deletion or mere lag.
func (s *Store) Latest(ctx context.Context, watched *corev1.ConfigMap) (*ledger.Ledger, error) {
	if watched == nil {
		return s.Read(ctx)
	}
	v := s.observe(watched)
	return v.ledger, v.err
}

func (s *Store) fetch(ctx context.Context) (*version, error) {
	s.mu.Lock()
	before := s.latest
	s.mu.Unlock()
	object, err := s.configMaps().Get(ctx, Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%s %w", s, ErrMissing)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", s, err)
	}
	// A read is never behind what was known before it, unless etcd has been restored from a backup.
	if before != nil && newer(before.object, &version{object: object}) {
		s.mu.Lock()
		s.latest = nil
		s.mu.Unlock()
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
	if sent := s.sent.Load(); sent != nil && sent.object.Data[dataKey] == object.Data[dataKey] {
		return s.remember(&version{object: object, ledger: sent.ledger})
	}
	v := &version{object: object}
	v.ledger, v.err = ledger.Decode([]byte(object.Data[dataKey]))
	switch {
	case errors.Is(v.err, ledger.ErrNewer):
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

func (s *Store) encode(base *corev1.ConfigMap, l *ledger.Ledger) (*corev1.ConfigMap, error) {
	data, err := json.Marshal(l)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", s, err)
	}
	return &corev1.ConfigMap{ObjectMeta: *base.ObjectMeta.DeepCopy(), Data: map[string]string{dataKey: string(data)}}, nil
}

func (s *Store) configMaps() typedcorev1.ConfigMapInterface {
	return s.client.CoreV1().ConfigMaps(s.namespace)
}
