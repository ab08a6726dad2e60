package starter

import (
	"errors"
	"fmt"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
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
