package webhook

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

const (
	theConfiguration = "MutatingWebhookConfiguration " + ConfigurationName

	// The configuration's two entries.
	podsEntry, probeEntry = "pods.tidegate.dev", "probe.tidegate.dev"

	// The ConfigMap that a probe pretends to create, and the answer that a working webhook writes into it.
	probeName, probeLabel = "tidegate-probe", mark.Prefix + "probe"
	probeKey, probeReady  = "webhook", "ready"
)

// Probe returns nil if the API server reaches a working webhook and sends it the pods of a namespace, and otherwise says
// what is wrong. The namespace is that of the workload, or "" for none in particular.
//
// It stores nothing. A dry run of a pod would need the right to create pods, which is as good as owning the cluster. So
// it makes a dry run of a ConfigMap in tidegate's namespace, which the configuration sends to the same address.
func Probe(ctx context.Context, client kubernetes.Interface, namespace string) error {
	configuration, err := readConfiguration(ctx, client)
	if apierrors.IsNotFound(err) {
		return errors.New("the webhook is not installed: set the chart's webhook.enabled, or without the chart apply deploy/webhook.yaml and set TIDEGATE_WEBHOOK_ADDRESS on the workers")
	}
	if err != nil {
		return err
	}
	pods, probe := entry(configuration, podsEntry), entry(configuration, probeEntry)
	if pods == nil || probe == nil || !reflect.DeepEqual(pods.ClientConfig, probe.ClientConfig) ||
		probe.NamespaceSelector.MatchLabels[corev1.LabelMetadataName] == "" {
		return fmt.Errorf("%s needs the entries %s and %s of deploy/webhook.yaml, with one clientConfig", theConfiguration, podsEntry, probeEntry)
	}
	if len(pods.ClientConfig.CABundle) == 0 {
		return fmt.Errorf("no worker has filled in the caBundle of %s: set TIDEGATE_WEBHOOK_ADDRESS on the workers", theConfiguration)
	}
	if namespace != "" {
		object, err := client.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("read namespace %s: %w", namespace, err)
		}
		if !snapshot.Selector(pods.NamespaceSelector).Matches(labels.Set(object.Labels)) {
			return fmt.Errorf("the namespaceSelector of %s leaves out namespace %s", theConfiguration, namespace)
		}
	}
	return dryRun(ctx, client, probe.NamespaceSelector.MatchLabels[corev1.LabelMetadataName])
}

func dryRun(ctx context.Context, client kubernetes.Interface, namespace string) error {
	question := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: probeName, Labels: map[string]string{probeLabel: "true"}}}
	answer, err := client.CoreV1().ConfigMaps(namespace).Create(ctx, question, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return fmt.Errorf("reach the webhook through the API server: %w", err)
	}
	switch verdict := answer.Data[probeKey]; verdict {
	case probeReady:
		return nil
	case "":
		return fmt.Errorf("no worker of namespace %s answered the entry %s of %s", namespace, probeEntry, theConfiguration)
	default:
		return fmt.Errorf("the webhook leaves pods unchanged: %s", verdict)
	}
}

func readConfiguration(ctx context.Context, client kubernetes.Interface) (*registrationv1.MutatingWebhookConfiguration, error) {
	configuration, err := client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, ConfigurationName, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", theConfiguration, err)
	}
	return configuration, nil
}

func entry(configuration *registrationv1.MutatingWebhookConfiguration, name string) *registrationv1.MutatingWebhook {
	i := slices.IndexFunc(configuration.Webhooks, func(w registrationv1.MutatingWebhook) bool { return w.Name == name })
	if i < 0 {
		return nil
	}
	return &configuration.Webhooks[i]
}
