// Package engines runs search clusters whose members come and go with the lab's pods: a quick
// stand-in for OpenSearch, and the real OpenSearch and Solr.
package engines

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tidegate/tidegate/lab/loop"
)

// Engine is a search cluster on loopback. It starts with no members.
type Engine interface {
	// URL reaches the cluster whichever members are up.
	URL() string
	// Start runs the member with this pod name, on the disk that it had before. It may join a little later.
	Start(ctx context.Context, member string) error
	// Stop ends the member, if it runs.
	Stop(member string)
	// Load creates an index and fills it. Enough members for its copies must have joined.
	Load(ctx context.Context, index Index) error
	// Count returns how many of an index's documents a search finds.
	Count(ctx context.Context, index string) (int, error)
	// Close ends every member and deletes the data.
	Close()
}

// Index is an index, or a collection in Solr.
type Index struct {
	Name   string
	Shards int
	// Copies includes the primary. In OpenSearch, the data needs this many nodes.
	Copies    int
	Documents int
}

// Masters is the prefix of the OpenSearch members that are master-eligible and hold no data. If it
// is empty, every member does both.
type Masters string

func (m Masters) eligible(member string) bool  { return strings.HasPrefix(member, string(m)) }
func (m Masters) holdsData(member string) bool { return m == "" || !m.eligible(member) }

func (m Masters) roles(member string) []string {
	var roles []string
	if m.eligible(member) {
		roles = append(roles, "cluster_manager")
	}
	if m.holdsData(member) {
		roles = append(roles, "data")
	}
	return roles
}

// Follow runs a member for each running pod that the label selector matches, until ctx ends.
func Follow(ctx context.Context, engine Engine, client kubernetes.Interface, namespace, selector string) error {
	informer := coreinformers.NewFilteredPodInformer(client, namespace, 0, cache.Indexers{},
		func(options *metav1.ListOptions) { options.LabelSelector = selector })
	pods := corelisters.NewPodLister(informer.GetIndexer()).Pods(namespace)
	var started sync.Map // pod name to UID
	queue := loop.New(func(ctx context.Context, name cache.ObjectName) error {
		var uid types.UID
		pod, err := pods.Get(name.Name)
		runs := err == nil && pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning
		if runs {
			uid = pod.UID
		}
		if before, ok := started.Load(name.Name); ok && (!runs || before != uid) {
			engine.Stop(name.Name)
			started.Delete(name.Name)
		}
		if !runs {
			return nil
		}
		started.Store(name.Name, uid)
		return engine.Start(ctx, name.Name)
	})
	err := loop.Watch(informer, func(before, after *corev1.Pod) {
		if after == nil {
			after = before
		}
		queue.Add(cache.MetaObjectToName(after))
	})
	if err != nil {
		return fmt.Errorf("follow the pods of %s: %w", namespace, err)
	}
	var watching sync.WaitGroup
	watching.Go(func() { informer.RunWithContext(ctx) })
	queue.Run(ctx, slog.Default())
	watching.Wait()
	return nil
}
