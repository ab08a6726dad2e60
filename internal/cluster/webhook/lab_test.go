package webhook

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/cluster/ledgerstore"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/plane"
)

func TestMain(m *testing.M) { labtest.Main(m) }

const home = "tidegate"

// rig is a lab of one node a zone, whose webhooks run in the test's process with only the shipped RBAC.
type rig struct {
	*labtest.Lab
	t      *testing.T
	client kubernetes.Interface
	cache  *observe.Cache
	clock  *clocktesting.FakeClock
	// ledger is nil while the ledger is damaged.
	ledger atomic.Pointer[ledger.Ledger]
	// pins maps an ordinal of db to the zone that the ledger moves it to.
	pins sync.Map
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{Lab: labtest.New(t, labtest.Options{}), t: t, clock: clocktesting.NewFakeClock(time.Now())}
	r.ledger.Store(ledger.New())
	var err error
	r.client, err = r.Plane.Client(plane.Worker)
	require.NoError(t, err)
	r.cache = observe.NewCache(r.client, home)
	require.NoError(t, r.cache.Start(t.Context()))
	return r
}

func (r *rig) serve() (address string, stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(r.t, err)
	config := Config{
		Listener: listener, Client: r.client, Namespace: home, Read: r.cache.Read, Clock: r.clock,
		Logger: zaptest.NewLogger(r.t, zaptest.Level(zap.WarnLevel)),
		Ledger: func(context.Context) (*ledger.Ledger, error) {
			l := r.ledger.Load()
			if l == nil {
				return nil, ledgerstore.ErrDamaged
			}
			l = l.Clone()
			for ordinal, zone := range r.pins.Range {
				l.Rollouts = append(l.Rollouts, move(ordinal.(int), zone.(string)))
			}
			return l, nil
		},
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(r.t, Serve(ctx, config)) })
	stop = func() {
		cancel()
		running.Wait()
	}
	r.t.Cleanup(stop)
	return listener.Addr().String(), stop
}

// start serves one webhook and waits until it works.
func (r *rig) start() (stop func()) {
	address, stop := r.serve()
	r.InstallWebhook(address)
	r.awaitProbe()
	return stop
}

func (r *rig) probe() error { return Probe(r.t.Context(), r.client, metav1.NamespaceDefault) }

func (r *rig) awaitProbe() {
	r.Eventually(func(t *assert.CollectT) { assert.NoError(t, r.probe()) })
}

// settled waits until every address serves the Secret's certificate and the configuration trusts that many CAs, and it.
func (r *rig) settled(cas int, addresses ...string) (keys keyring) {
	r.Eventually(func(t *assert.CollectT) {
		configuration, err := readConfiguration(r.t.Context(), r.Kube)
		require.NoError(t, err)
		secret, err := r.Kube.CoreV1().Secrets(home).Get(r.t.Context(), SecretName, metav1.GetOptions{})
		require.NoError(t, err)
		keys = keyringOf(secret)
		require.True(t, trusts(configuration, keys.bundle))
		require.Equal(t, cas, countCAs(keys.bundle))
		stored, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		require.NoError(t, err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(keys.bundle)
		for _, address := range addresses {
			conn, err := tls.Dial("tcp", address, &tls.Config{RootCAs: roots})
			require.NoError(t, err)
			served := conn.ConnectionState().PeerCertificates[0]
			require.NoError(t, conn.Close())
			require.True(t, served.Equal(stored.Leaf))
		}
	})
	return keys
}

func TestWorkersAgreeOnCertificatesAndRenewThemWithoutAGap(t *testing.T) {
	r := newRig(t)
	// The API server checks dates by the real time, so the workers begin in the past.
	r.clock.SetTime(time.Now().Add(-300 * day))
	addresses := make([]string, 3)
	for i := range addresses {
		addresses[i], _ = r.serve()
	}
	r.InstallWebhook(addresses[0])
	first := r.settled(1, addresses...)
	r.awaitProbe()

	r.clock.Step(299 * day)
	announced := r.settled(2, addresses...)
	assert.Equal(t, first.serving, announced.serving)
	require.NoError(t, r.probe())

	r.clock.Step(2 * notice)
	r.Eventually(func(t *assert.CollectT) {
		assert.NoError(r.t, r.probe())
		secret, err := r.Kube.CoreV1().Secrets(home).Get(r.t.Context(), SecretName, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, announced.next, keyringOf(secret).serving)
	})
	r.settled(2, addresses...)

	// Another address makes the API server shake hands afresh.
	r.InstallWebhook(addresses[1])
	r.clock.Step(70 * day)
	r.settled(1, addresses...)
	r.awaitProbe()
}

func TestDamageToTheBundleOrTheSecretIsMended(t *testing.T) {
	r := newRig(t)
	address, _ := r.serve()
	r.InstallWebhook(address)
	first := r.settled(1, address)

	_, err := r.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations().Patch(r.Context(), ConfigurationName,
		types.JSONPatchType, []byte(`[{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]`), metav1.PatchOptions{})
	require.NoError(t, err)
	assert.Equal(t, first, r.settled(1, address))

	require.NoError(t, r.Kube.CoreV1().Secrets(home).Delete(r.Context(), SecretName, metav1.DeleteOptions{}))
	second := r.settled(2, address)
	assert.NotEqual(t, first.serving, second.serving)

	_, err = r.Kube.CoreV1().Secrets(home).Patch(r.Context(), SecretName, types.MergePatchType, []byte(`{"data":{"ca.crt":""}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	assert.NotEqual(t, second.serving, r.settled(1, address).serving)
	r.awaitProbe()
}

func TestProbeSaysWhatIsWrong(t *testing.T) {
	r := newRig(t)
	assert.ErrorContains(t, r.probe(), "the webhook is not installed")

	address, stop := r.serve()
	stop()
	r.InstallWebhook(address)
	assert.ErrorContains(t, r.probe(), "no worker has filled in the caBundle")

	stop = r.start()
	assert.NoError(t, Probe(r.Context(), r.client, ""))
	assert.ErrorContains(t, Probe(r.Context(), r.client, home), "leaves out namespace tidegate")

	r.ledger.Store(nil)
	assert.EqualError(t, r.probe(), "the webhook leaves pods unchanged: is damaged")

	stop()
	assert.ErrorContains(t, r.probe(), `failed calling webhook "probe.tidegate.dev"`)
	assert.Nil(t, r.cache.ConfigMap(probeName))
}
