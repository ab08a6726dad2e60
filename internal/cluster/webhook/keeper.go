package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// recheck is how often the keeper checks for expiry and retries a failure. A change wakes it at once.
const recheck = 30 * time.Second

// keeper keeps the Secret, the caBundle and this worker's certificate in agreement. Every worker runs one, and none
// leads: each write is a compare-and-swap, and a keeper that loses is woken by the winner's write.
type keeper struct {
	Config
	serving atomic.Pointer[tls.Certificate]
}

func (k *keeper) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if serving := k.serving.Load(); serving != nil {
		return serving, nil
	}
	return nil, errors.New("the webhook has no certificate yet")
}

func (k *keeper) run(ctx context.Context) {
	ticker := k.Clock.NewTicker(recheck)
	defer ticker.Stop()
	changed := make(chan struct{}, 1)
	var watches sync.WaitGroup
	defer watches.Wait()
	watches.Go(func() {
		watch(ctx, k.Client.CoreV1().RESTClient(), "secrets", k.Namespace, SecretName, &corev1.Secret{}, changed)
	})
	watches.Go(func() {
		watch(ctx, k.Client.AdmissionregistrationV1().RESTClient(), "mutatingwebhookconfigurations", "", ConfigurationName,
			&registrationv1.MutatingWebhookConfiguration{}, changed)
	})
	for {
		err := k.reconcile(ctx)
		if lost := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err); err != nil && !lost && ctx.Err() == nil {
			k.Logger.Warn("could not bring the certificates up to date", zap.Error(err))
		}
		select {
		case <-changed:
		case <-ticker.C():
		case <-ctx.Done():
			return
		}
	}
}

// watch signals each change to one object until ctx ends.
func watch(ctx context.Context, client cache.Getter, resource, namespace, name string, kind runtime.Object, changed chan<- struct{}) {
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, namespace, fields.OneTermEqualSelector(metav1.ObjectNameField, name)),
		ObjectType:    kind,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { signal() }, UpdateFunc: func(_, _ any) { signal() }, DeleteFunc: func(any) { signal() },
		},
	})
	informer.RunWithContext(ctx)
}

// reconcile reads the configuration before the Secret. A keeper that has an old bundle therefore has an old version of
// the configuration too, and cannot write over a newer bundle.
func (k *keeper) reconcile(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, recheck)
	defer cancel()
	configuration, err := readConfiguration(ctx, k.Client)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil || len(configuration.Webhooks) == 0 {
		return err
	}
	keys, err := k.keyring(ctx, configuration)
	if err != nil {
		return err
	}
	serving, err := tls.X509KeyPair(keys.serving.cert, keys.serving.key)
	if err != nil {
		return fmt.Errorf("load the certificate of Secret %s/%s: %w", k.Namespace, SecretName, err)
	}
	k.serving.Store(&serving)
	return k.publish(ctx, configuration, keys.bundle)
}

// keyring returns the Secret's content, after storing whatever is due.
func (k *keeper) keyring(ctx context.Context, configuration *registrationv1.MutatingWebhookConfiguration) (keyring, error) {
	secrets := k.Client.CoreV1().Secrets(k.Namespace)
	secret, err := secrets.Get(ctx, SecretName, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if missing {
		// Other workers still serve the lost certificate, so its CA stays trusted.
		secret = &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: SecretName}, Type: corev1.SecretTypeTLS,
			Data: map[string][]byte{bundleKey: configuration.Webhooks[0].ClientConfig.CABundle},
		}
	} else if err != nil {
		return keyring{}, fmt.Errorf("read Secret %s/%s: %w", k.Namespace, SecretName, err)
	}
	keys := keyringOf(secret)
	keys, err = keys.renewed(k.Clock.Now(), hostNames(configuration), trusts(configuration, keys.bundle))
	if err != nil || maps.EqualFunc(secret.Data, keys.data(), bytes.Equal) {
		return keys, err
	}
	secret.Data = keys.data()
	if missing {
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	if err != nil {
		return keyring{}, fmt.Errorf("write Secret %s/%s: %w", k.Namespace, SecretName, err)
	}
	k.Logger.Info("updated the certificates", zap.String("secret", k.Namespace+"/"+SecretName))
	return keys, nil
}

// publish patches the bundles in, since an update would drop the fields that this build does not know.
func (k *keeper) publish(ctx context.Context, configuration *registrationv1.MutatingWebhookConfiguration, bundle []byte) error {
	if trusts(configuration, bundle) {
		return nil
	}
	changes := add(nil, "/metadata/resourceVersion", configuration.ResourceVersion)
	for i := range configuration.Webhooks {
		changes = add(changes, "/webhooks/"+strconv.Itoa(i)+"/clientConfig/caBundle", bundle)
	}
	raw, _ := json.Marshal(changes) // Its values are already JSON.
	_, err := k.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().
		Patch(ctx, ConfigurationName, types.JSONPatchType, raw, metav1.PatchOptions{})
	if err != nil {
		return fmt.Errorf("write the caBundle of %s: %w", theConfiguration, err)
	}
	return nil
}

func trusts(configuration *registrationv1.MutatingWebhookConfiguration, bundle []byte) bool {
	return !slices.ContainsFunc(configuration.Webhooks, func(w registrationv1.MutatingWebhook) bool {
		return !bytes.Equal(w.ClientConfig.CABundle, bundle)
	})
}

// hostNames returns the names that the API server expects in the certificate.
func hostNames(configuration *registrationv1.MutatingWebhookConfiguration) []string {
	var names []string
	for _, w := range configuration.Webhooks {
		// The API server has checked that there is either a service or a URL that parses.
		if service := w.ClientConfig.Service; service != nil {
			names = append(names, service.Name+"."+service.Namespace+".svc")
		} else if address, err := url.Parse(*w.ClientConfig.URL); err == nil {
			names = append(names, address.Hostname())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
