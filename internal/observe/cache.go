// Package observe keeps a snapshot of the cluster up to date, for the command line and the worker alike.
package observe

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/tidegate/tidegate/internal/snapshot"
)

const pending = "observe: the body of this function has not landed yet"

// Cache is a snapshot.Cluster that follows the API server.
type Cache struct{}

// NewCache returns a cache of the cluster, and of the ConfigMaps in one namespace.
func NewCache(client kubernetes.Interface, namespace string) *Cache { panic(pending) }

// Start returns once the cache is filled. It follows the cluster until ctx ends.
func (c *Cache) Start(ctx context.Context) error { panic(pending) }

// Read calls read with the cluster, which does not change meanwhile.
func (c *Cache) Read(read func(*snapshot.Cluster)) { panic(pending) }

// Changed returns a channel that is closed at the next change. Take it before reading.
func (c *Cache) Changed() <-chan struct{} { panic(pending) }

// NodesReached reports whether the cluster reflects every write to nodes up to that version.
func (c *Cache) NodesReached(resourceVersion string) bool { panic(pending) }

// Err says why the cache may be stale, or is nil.
func (c *Cache) Err() error { panic(pending) }

// ConfigMap returns the ConfigMap of that name, or nil.
func (c *Cache) ConfigMap(name string) *corev1.ConfigMap { panic(pending) }
