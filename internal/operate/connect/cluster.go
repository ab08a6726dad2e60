package connect

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/cluster/webhook"
	"github.com/tidegate/tidegate/internal/provider/deadline"
)

// Wiring makes the pool providers and the zone reader. It must not touch the network.
type Wiring func(kube *rest.Config, settings Settings) (observe.Clouds, error)

// World returns the cluster that a kubeconfig points at. It makes no request.
func World(kube *rest.Config, settings Settings, wire Wiring) (*observe.World, error) {
	kube = rest.CopyConfig(kube)
	// The API server's own fairness protects it. A client-side limit would only slow a drain.
	kube.QPS, kube.UserAgent = -1, "tidegate"
	kube.WarningHandler = rest.NoWarnings{}
	kube.Wrap(deadline.Enforce)

	typed := rest.CopyConfig(kube)
	typed.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(typed)
	if err != nil {
		return nil, fmt.Errorf("use the kubeconfig: %w", err)
	}
	clouds, err := wire(kube, settings)
	if err != nil {
		return nil, err
	}
	return observe.NewWorld(observe.Config{
		Clouds: clouds, REST: kube, Kube: client, Probe: webhook.Probe,
		Namespace: settings.Namespace, Shifts: settings.ClusterARN != "", Interval: settings.PollInterval,
	}), nil
}
