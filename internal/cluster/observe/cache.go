// Package observe keeps a snapshot of the cluster up to date, for the command line and the worker alike.
package observe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Cache is a snapshot.Cluster that follows the API server. All its methods but Read may be called inside Read.
type Cache struct {
	client kubernetes.Interface
	feeds  []*feed
	nodes  *feed
	// settings follows the ConfigMaps that hold the ledger and the policy.
	settings *feed
	// patience is how long the cache may be out of touch before Err says so.
	patience time.Duration

	clusterMu sync.RWMutex
	cluster   *snapshot.Cluster

	changed beacon

	// mu guards what follows and each feed's state. It is taken after clusterMu.
	mu         sync.Mutex
	configMaps map[string]*corev1.ConfigMap
	answered   time.Time // when the API server last answered a probe
	unanswered error     // why it has not since
	err        error
}

// NewCache returns a cache of the cluster, and of the ConfigMaps in one namespace. It lists 500 objects a request, so a
// large cluster needs a client that allows more than the default 5 requests a second.
func NewCache(client kubernetes.Interface, namespace string) *Cache {
	c := &Cache{
		client:     client,
		patience:   10 * time.Second,
		cluster:    snapshot.New(),
		configMaps: map[string]*corev1.ConfigMap{},
		err:        errors.New("the cluster has not been read yet"),
	}
	core, apps, storage, admission := client.CoreV1(), client.AppsV1(), client.StorageV1(), client.AdmissionregistrationV1()
	c.nodes = newFeed(c, "nodes", core.Nodes())
	c.settings = newFeed(c, "configmaps in namespace "+namespace, core.ConfigMaps(namespace))
	c.feeds = []*feed{
		c.nodes,
		newFeed(c, "pods", core.Pods("")),
		newFeed(c, "namespaces", core.Namespaces()),
		newFeed(c, "persistentvolumeclaims", core.PersistentVolumeClaims("")),
		newFeed(c, "persistentvolumes", core.PersistentVolumes()),
		newFeed(c, "poddisruptionbudgets", client.PolicyV1().PodDisruptionBudgets("")),
		newFeed(c, "replicasets", apps.ReplicaSets("")),
		newFeed(c, "statefulsets", apps.StatefulSets("")),
		newFeed(c, "daemonsets", apps.DaemonSets("")),
		newFeed(c, "deployments", apps.Deployments("")),
		newFeed(c, "jobs", client.BatchV1().Jobs("")),
		newFeed(c, "services", core.Services("")),
		newFeed(c, "storageclasses", storage.StorageClasses()),
		newFeed(c, "volumeattachments", storage.VolumeAttachments()),
		newFeed(c, "validatingwebhookconfigurations", admission.ValidatingWebhookConfigurations()),
		newFeed(c, "mutatingwebhookconfigurations", admission.MutatingWebhookConfigurations()),
		c.settings,
	}
	return c
}

// Start returns once the cache is filled, and follows the cluster until ctx ends. It gives up at the first list that
// fails, or when the API server is silent for 10 seconds. Call it once.
func (c *Cache) Start(ctx context.Context) error {
	return c.start(ctx, func(*feed) bool { return false })
}

// StartDespiteRefusals is Start for a worker, which must run to show what it lacks. If it may not list one of the
// cluster's resources, Err names the right until that is granted.
func (c *Cache) StartDespiteRefusals(ctx context.Context) error {
	return c.start(ctx, func(f *feed) bool { return f != c.settings && apierrors.IsForbidden(f.err) })
}

// start returns once every feed is filled or excused.
func (c *Cache) start(ctx context.Context, excused func(*feed) bool) error {
	ctx, stop := context.WithCancelCause(ctx)
	c.answered = time.Now()
	go wait.UntilWithContext(ctx, c.probe, c.patience/probesPerPatience)
	go c.monitor(ctx)
	for _, f := range c.feeds {
		go f.run(ctx)
	}
	err := c.awaitLists(ctx, excused)
	if err != nil {
		stop(err)
		return err
	}
	context.AfterFunc(ctx, func() { stop(nil) })
	return nil
}

func (c *Cache) awaitLists(ctx context.Context, excused func(*feed) bool) error {
	for {
		c.mu.Lock()
		awaited := slices.DeleteFunc(slices.Clone(c.feeds), func(f *feed) bool { return f.filled || excused(f) })
		changed, filled, err := c.changed.next(), len(awaited) == 0, c.startFailure(awaited)
		if filled {
			c.assess(ctx)
		}
		c.mu.Unlock()
		switch {
		case filled:
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("read the cluster: %w", context.Cause(ctx))
		case err != nil:
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		case <-time.After(c.patience / checksPerPatience):
		}
	}
}

// Read calls read with the cluster, which does not change until it returns. The objects may be kept; the Cluster, and
// any simulation over it, may not.
func (c *Cache) Read(read func(*snapshot.Cluster)) {
	c.clusterMu.RLock()
	defer c.clusterMu.RUnlock()
	read(c.cluster)
}

// Changed returns a channel that is closed at the next change to the cluster, a ConfigMap or Err. Take it before reading.
func (c *Cache) Changed() <-chan struct{} { return c.changed.next() }

// NodesReached reports whether the cluster reflects every write to nodes up to that version, which must be one that a
// node has had. It is true for "".
func (c *Cache) NodesReached(resourceVersion string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	order, err := resourceversion.CompareResourceVersion(c.nodes.version, resourceVersion)
	return resourceVersion == "" || err == nil && order >= 0
}

// Err says why the cache may be stale: it has not started or has stopped, or for 10 seconds the API server has been
// silent or a watch has been down. After that it is nil again only once the objects have been listed afresh.
func (c *Cache) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// ConfigMap returns the ConfigMap of that name, or nil. It must not be changed.
func (c *Cache) ConfigMap(name string) *corev1.ConfigMap {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.configMaps[name]
}

// apply makes one feed's changes visible, together with the version that they bring it to.
func (c *Cache) apply(f *feed, put, deleted []runtime.Object, version string) {
	c.clusterMu.Lock()
	defer c.clusterMu.Unlock()
	for _, obj := range deleted {
		c.cluster.Delete(obj)
	}
	for _, obj := range put {
		c.cluster.Put(obj)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, obj := range deleted {
		if configMap, ok := obj.(*corev1.ConfigMap); ok {
			delete(c.configMaps, configMap.Name)
		}
	}
	for _, obj := range put {
		if configMap, ok := obj.(*corev1.ConfigMap); ok {
			c.configMaps[configMap.Name] = configMap
		}
	}
	if !f.filled {
		f.lost = time.Now() // however long the first list took, it was no outage
	}
	f.version, f.filled = version, true
	c.changed.fire()
}
