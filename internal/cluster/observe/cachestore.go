package observe

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// store is a feed's cache.ReflectorStore. It passes each change straight on to the Cache.
type store struct {
	feed *feed
	// mu is needed because a cancelled reflector leaves its list running.
	mu      sync.Mutex
	objects map[cache.ObjectName]runtime.Object
}

func objectName(obj any) cache.ObjectName { return cache.MetaObjectToName(obj.(metav1.Object)) }

func objectVersion(obj any) string { return obj.(metav1.Object).GetResourceVersion() }

// shrink returns the form in which an object is kept. An unchanged one is the object already held, so that listing
// again does not double the memory. A pod shares what it can with its neighbour, which may be nil.
func (s *store) shrink(obj, neighbour runtime.Object) runtime.Object {
	s.mu.Lock()
	held := s.objects[objectName(obj)]
	s.mu.Unlock()
	if version := objectVersion(obj); held != nil && version != "" && version == objectVersion(held) {
		return held
	}
	trimmed := snapshot.Trim(obj)
	if pod, ok := trimmed.(*corev1.Pod); ok {
		other, _ := neighbour.(*corev1.Pod)
		snapshot.Share(pod, other)
	}
	return trimmed
}

func (s *store) Add(item any) error {
	var sibling runtime.Object
	if pod, ok := item.(*corev1.Pod); ok {
		s.feed.cache.Read(func(cluster *snapshot.Cluster) { sibling = cluster.Sibling(pod) })
	}
	obj := s.shrink(item.(runtime.Object), sibling)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects[objectName(obj)] = obj
	s.feed.cache.apply(s.feed, []runtime.Object{obj}, nil, objectVersion(obj))
	return nil
}

func (s *store) Update(item any) error { return s.Add(item) }

func (s *store) Delete(item any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.objects, objectName(item))
	s.feed.cache.apply(s.feed, nil, []runtime.Object{item.(runtime.Object)}, objectVersion(item))
	return nil
}

// Replace takes the result of a list, whose items are already shrunk.
func (s *store) Replace(items []any, version string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var put, deleted []runtime.Object
	listed := make(map[cache.ObjectName]runtime.Object, len(items))
	for _, item := range items {
		obj, name := item.(runtime.Object), objectName(item)
		listed[name] = obj
		if s.objects[name] != obj {
			put = append(put, obj)
		}
	}
	for name, obj := range s.objects {
		if listed[name] == nil {
			deleted = append(deleted, obj)
		}
	}
	s.objects = listed
	s.feed.cache.apply(s.feed, put, deleted, version)
	return nil
}

// Resync does nothing, since there are no handlers.
func (s *store) Resync() error { return nil }
