package webhook

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/yaml"

	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

var names = []string{"127.0.0.1", "tidegate-webhook.tidegate.svc"}

func renew(t *testing.T, k keyring, age time.Duration, published bool) keyring {
	k, err := k.renewed(snaptest.Epoch.Add(age), names, published)
	require.NoError(t, err)
	require.NotNil(t, k.serving.leaf(k.bundle, snaptest.Epoch.Add(age), names))
	return k
}

func countCAs(bundle []byte) int { return strings.Count(string(bundle), "BEGIN CERTIFICATE") }

func TestANewCertificateIsServedOnlyOnceItsCAIsTrusted(t *testing.T) {
	first := renew(t, keyring{}, 0, false)
	assert.Equal(t, first, renew(t, first, 244*day, true))
	assert.Equal(t, first, renew(t, first, -day, true), "a clock that is behind changes nothing")

	announced := renew(t, first, 246*day, true)
	assert.Equal(t, first.serving, announced.serving)
	assert.Equal(t, 2, countCAs(announced.bundle))
	assert.Equal(t, announced, renew(t, announced, 246*day+notice/2, true))
	assert.Equal(t, announced, renew(t, announced, 250*day, false))

	second := renew(t, announced, 246*day+2*notice, true)
	assert.Equal(t, keyring{serving: announced.next, bundle: announced.bundle}, second)

	later := renew(t, second, 366*day, true)
	assert.Equal(t, second.serving, later.serving)
	assert.Equal(t, 1, countCAs(later.bundle))
}

func TestACertificateThatCannotWorkIsReplacedAtOnce(t *testing.T) {
	good := renew(t, keyring{}, 0, false)
	other, err := keyring{}.renewed(snaptest.Epoch, []string{"old.example"}, false)
	require.NoError(t, err)
	for name, k := range map[string]keyring{
		"other names":    other,
		"another's key":  {serving: keyPair{good.serving.cert, other.serving.key}, bundle: good.bundle},
		"another's CA":   {serving: good.serving, bundle: other.bundle},
		"damaged bundle": {serving: good.serving, bundle: []byte("oops")},
	} {
		assert.NotEqual(t, k.serving.cert, renew(t, k, 0, true).serving.cert, name)
	}
	assert.NotEqual(t, good.serving, renew(t, good, 400*day, true).serving, "expired")

	for i := range 2 * mostCAs {
		good, err = good.renewed(snaptest.Epoch, []string{"name" + strconv.Itoa(i)}, true)
		require.NoError(t, err)
	}
	assert.Equal(t, mostCAs, countCAs(good.bundle))
}

func TestTheCertificateIsForTheShippedService(t *testing.T) {
	shipped, err := os.ReadFile("../../../deploy/webhook.yaml")
	require.NoError(t, err)
	_, manifest, _ := strings.Cut(string(shipped), "\n---\n")
	var configuration registrationv1.MutatingWebhookConfiguration
	require.NoError(t, yaml.UnmarshalStrict([]byte(manifest), &configuration))
	assert.Equal(t, []string{"tidegate-webhook.tidegate.svc"}, hostNames(&configuration))
}
