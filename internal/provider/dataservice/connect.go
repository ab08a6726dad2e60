// Package dataservice opens the data service that the policy describes.
package dataservice

import (
	"context"
	"fmt"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/provider/opensearch"
	"github.com/tidegate/tidegate/internal/provider/rest"
	"github.com/tidegate/tidegate/internal/provider/solr"
)

// Open returns a client for the service. secrets are those of tidegate's own namespace. It does not
// call the service and needs no closing, so open it for each step: a changed Secret then applies at once.
func Open(ctx context.Context, secrets typedcorev1.SecretInterface, service policy.DataService) (data.Service, error) {
	address, err := url.Parse(service.URL)
	if err != nil {
		return nil, fmt.Errorf("%w: its URL is not valid", data.ErrMisconfigured)
	}
	credentials, err := readSecret(ctx, secrets, service.Secret)
	if err != nil {
		return nil, fmt.Errorf("read Secret %s: %w", service.Secret, err)
	}
	switch service.Type {
	case policy.OpenSearch, policy.Elasticsearch:
		return opensearch.New(*address, credentials), nil
	case policy.Solr:
		return solr.New(*address, credentials), nil
	}
	return nil, fmt.Errorf("%w: there is no engine %q", data.ErrMisconfigured, service.Type)
}

func readSecret(ctx context.Context, secrets typedcorev1.SecretInterface, name string) (rest.Credentials, error) {
	if name == "" {
		return rest.Credentials{}, nil
	}
	secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return rest.Credentials{}, fmt.Errorf("%w: it is not in tidegate's namespace", data.ErrMisconfigured)
	case apierrors.IsForbidden(err):
		return rest.Credentials{}, fmt.Errorf("%w: the worker's Role does not allow get on it", data.ErrMisconfigured)
	case err != nil:
		return rest.Credentials{}, err
	}
	credentials, err := rest.ParseSecret(secret.Data)
	if err != nil {
		return rest.Credentials{}, fmt.Errorf("%w: %w", data.ErrMisconfigured, err)
	}
	return credentials, nil
}
