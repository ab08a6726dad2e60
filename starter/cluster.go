package starter

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/cluster/ledgerstore"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/operate/connect"
)

var errNoCluster = errors.New("no kubeconfig names a cluster, and this is not a pod; set KUBECONFIG, or give --kubeconfig or --context")

// restConfig finds the cluster as kubectl does, but never guesses that it is on this machine.
func (c *cli) restConfig() (*rest.Config, error) {
	loader := c.kube.ToRawKubeConfigLoader()
	config, err := loader.ClientConfig()
	switch {
	case errors.Is(err, genericclioptions.ErrEmptyConfig):
		return nil, errNoCluster
	case err != nil:
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	case config.Host != clientcmd.ClusterDefaults.Server:
		return config, nil
	}
	// That address is the loader's fallback, unless the kubeconfig itself gives it.
	raw, err := loader.RawConfig()
	if err == nil {
		_, err = clientcmd.NewNonInteractiveClientConfig(raw, *c.kube.Context, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	}
	if err != nil {
		return nil, errNoCluster
	}
	return config, nil
}

// reachCluster reads nothing but the cluster's ID.
func (c *cli) reachCluster(ctx context.Context) (*observe.World, error) {
	settings, err := connect.LoadSettings(ctx)
	if err != nil {
		return nil, err
	}
	kube, err := c.restConfig()
	if err != nil {
		return nil, err
	}
	world, err := connect.World(kube, settings, c.wire)
	if err != nil {
		return nil, err
	}
	return world, world.Identify(ctx)
}

// reachLedger is reachCluster for a command that uses the ledger or the policy.
func (c *cli) reachLedger(ctx context.Context) (*observe.World, error) {
	k, err := c.reachCluster(ctx)
	if err == nil && !c.namespaceAccepted {
		err = c.checkNamespace(ctx, k)
		c.namespaceAccepted = err == nil
	}
	return k, err
}

// checkNamespace refuses a TIDEGATE_NAMESPACE that has no ledger while another namespace has one. A freeze
// there would stop nothing, and a plan would miss the policy.
func (c *cli) checkNamespace(ctx context.Context, k *observe.World) error {
	others := k.LedgerStore.OtherNamespaces(ctx)
	if len(others) == 0 {
		return nil
	}
	if _, err := k.LedgerStore.Read(ctx); errors.Is(err, ledgerstore.ErrMissing) {
		return fmt.Errorf("the ledger is in the namespace %s, not in %s; %s", text.List(others, 3), k.Namespace, ledgerstore.KeepOneLedger)
	}
	c.warn("there is another ledger in the namespace %s, and this command uses only the one in %s (TIDEGATE_NAMESPACE)", text.List(others, 3), k.Namespace)
	return nil
}

// readCluster returns the cluster with its cache filled.
func (c *cli) readCluster(ctx context.Context) (*observe.World, error) {
	k, err := c.reachLedger(ctx)
	if err != nil {
		return k, err
	}
	return k, k.Cache.Start(ctx)
}
