package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"
)

// Temporal is a client with where it points.
type Temporal struct {
	client.Client
	Address, Namespace string
	// NamespaceID tells apart namespaces of one name on different servers. It is the name if the
	// server will not say.
	NamespaceID string
}

// DialTemporal connects as Temporal's own variables and profile file say, and checks the namespace.
// adjust may change the options first. The client logs nothing unless it sets a logger.
func DialTemporal(ctx context.Context, adjust func(*client.Options)) (*Temporal, error) {
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return nil, fmt.Errorf("read Temporal's settings: %w", err)
	}
	options.Logger = log.NewStructuredLogger(slog.New(slog.DiscardHandler))
	if adjust != nil {
		adjust(&options)
	}
	t := &Temporal{Address: cmp.Or(options.HostPort, client.DefaultHostPort), Namespace: cmp.Or(options.Namespace, client.DefaultNamespace)}

	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	t.Client, err = client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("reach Temporal at %s (TEMPORAL_ADDRESS): %w", t.Address, err)
	}
	described, err := t.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: t.Namespace})
	if _, missing := errors.AsType[*serviceerror.NamespaceNotFound](err); missing {
		t.Close()
		return nil, fmt.Errorf("no namespace %q (TEMPORAL_NAMESPACE) in Temporal at %s", t.Namespace, t.Address)
	}
	if _, denied := errors.AsType[*serviceerror.PermissionDenied](err); err != nil && !denied {
		t.Close()
		return nil, fmt.Errorf("reach Temporal at %s (TEMPORAL_ADDRESS): %w", t.Address, err)
	}
	t.NamespaceID = cmp.Or(described.GetNamespaceInfo().GetId(), t.Namespace)
	return t, nil
}
