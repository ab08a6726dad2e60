package ledgerstore

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// turnstile holds each write until the test lets it pass.
type turnstile struct {
	http.RoundTripper
	arrived, pass chan struct{}
	writes        atomic.Int64
}

func (t *turnstile) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodPut {
		t.writes.Add(1)
		t.arrived <- struct{}{}
		<-t.pass
	}
	return t.RoundTripper.RoundTrip(r)
}

func TestUpdatesThatWaitShareAWriteAndActAsIfAlone(t *testing.T) {
	l := labtest.New(t, labtest.Options{Nodes: 1})
	gate, config := &turnstile{arrived: make(chan struct{}, 10), pass: make(chan struct{})}, l.RESTConfig()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		gate.RoundTripper = next
		return gate
	})
	store, rival := New(kubernetes.NewForConfigOrDie(config), "tidegate"), New(l.Kube, "tidegate")
	require.NoError(t, store.Ensure(l.Context()))

	var running sync.WaitGroup
	// add raises the count of slots, and checks the count that it gets back.
	add := func(ctx context.Context, refusal error, want int, wantErr error) {
		running.Go(func() {
			l, err := store.Update(ctx, func(l *ledger.Ledger) error {
				l.Slots++
				return refusal
			})
			if assert.ErrorIs(t, err, wantErr) && err == nil {
				assert.Equal(t, want, l.Slots)
			}
		})
	}
	queued := func(count int) {
		l.Eventually(func(t *assert.CollectT) {
			store.mu.Lock()
			defer store.mu.Unlock()
			assert.Len(t, store.queue, count)
		})
	}
	add(l.Context(), nil, 1, nil)
	<-gate.arrived

	impatient, giveUp := context.WithCancel(l.Context())
	refusal := errors.New("no")
	add(impatient, nil, 0, context.Canceled)
	queued(1)
	add(l.Context(), nil, 101, nil)
	queued(2)
	add(l.Context(), refusal, 0, refusal)
	queued(3)
	add(l.Context(), nil, 102, nil)
	queued(4)
	gate.pass <- struct{}{}
	<-gate.arrived

	// The shared write loses its swap and its first caller, and is made again for the others.
	giveUp()
	_, err := rival.Update(l.Context(), func(l *ledger.Ledger) error {
		l.Slots = 100
		return nil
	})
	require.NoError(t, err)
	close(gate.pass)
	running.Wait()

	stored, err := rival.Read(l.Context())
	require.NoError(t, err)
	assert.Equal(t, 102, stored.Slots)
	assert.EqualValues(t, 3, gate.writes.Load())
}

func TestAStoreFollowsAClusterThatIsRestoredFromABackup(t *testing.T) {
	l := labtest.New(t, labtest.Options{Nodes: 1})
	store := New(l.Kube, "tidegate")
	require.NoError(t, store.Ensure(l.Context()))
	lost, err := l.Kube.CoreV1().ConfigMaps("tidegate").Get(l.Context(), Name, metav1.GetOptions{})
	require.NoError(t, err)
	lost.ResourceVersion, lost.Data[dataKey] = "999999999", `{"version": 1, "slots": 50}`
	_, err = store.Latest(l.Context(), lost)
	require.NoError(t, err)

	stored, err := store.Update(l.Context(), func(l *ledger.Ledger) error {
		l.Slots++
		return nil
	})

	require.NoError(t, err)
	assert.Equal(t, 1, stored.Slots)
}
