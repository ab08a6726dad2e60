package demo

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/workload"
)

// uptime records each change in which of an app's pods serve. It is fed by a watch, which reports every write in the
// order that the API server made them, so no gap is too short for it.
type uptime struct {
	app string

	mu      sync.Mutex
	serving map[string]bool
	changes []change
}

// change is a pod that has begun or ceased to serve.
type change struct {
	at        time.Time
	pod, node string
	serves    bool
	// total is how many of the app's pods serve after it.
	total int
}

// see takes one version of a pod. A pod serves while it is ready and not being deleted.
func (u *uptime) see(pod *corev1.Pod, gone bool, now time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	serves := !gone && pod.DeletionTimestamp == nil && kubelet.PodReady(pod)
	if serves == u.serving[pod.Name] {
		return
	}
	if serves {
		u.serving[pod.Name] = true
	} else {
		delete(u.serving, pod.Name)
	}
	u.changes = append(u.changes, change{at: now, pod: pod.Name, node: pod.Spec.NodeName, serves: serves, total: len(u.serving)})
}

// moved reports whether a lone replica has a successor, which alone serves.
func (u *uptime) moved() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.serving) == 1 && !u.serving[u.changes[0].pod]
}

// summary returns the changes as lines, and the fewest pods that have served at any moment.
func (u *uptime) summary() (lines []string, fewest int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	fewest = math.MaxInt
	for _, c := range u.changes {
		what := "is going"
		if c.serves {
			what = "is ready"
		}
		lines = append(lines, fmt.Sprintf("%s  %s on %s %s: %d serving", c.at.Format("15:04:05.000"), c.pod, c.node, what, c.total))
		fewest = min(fewest, c.total)
	}
	return lines, fewest
}

// watchUptime follows an app's pods until the story ends.
func (s *session) watchUptime(app string) *uptime {
	u := &uptime{app: app, serving: map[string]bool{}}
	see := func(object any, gone bool) {
		// Any other object stands for a deletion that the watch has missed, and then moved never holds.
		if pod, ok := object.(*corev1.Pod); ok {
			u.see(pod, gone, time.Now())
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(s.Lab.Kube.CoreV1().RESTClient(), "pods", metav1.NamespaceDefault,
			func(options *metav1.ListOptions) { options.LabelSelector = workload.AppLabel + "=" + app }),
		ObjectType: &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { see(object, false) },
			UpdateFunc: func(_, object any) { see(object, false) },
			DeleteFunc: func(object any) { see(object, true) },
		},
	})
	watching, stop := context.WithCancel(s.ctx)
	s.undo = append(s.undo, stop)
	go informer.RunWithContext(watching)
	s.do(func(ctx context.Context) error {
		if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			return fmt.Errorf("watch the pods of %s: %w", app, ctx.Err())
		}
		return nil
	})
	return u
}

// movedWithNoDowntime shows how a lone replica has moved, and fails if there was a moment at which no pod served.
func (s *session) movedWithNoDowntime(u *uptime) {
	s.eventually(func(context.Context) error {
		if !u.moved() {
			return fmt.Errorf("expected one new pod of %s to serve in place of the old one", u.app)
		}
		return nil
	})
	lines, fewest := u.summary()
	s.print(plain, strings.Join(lines, "\n"))
	s.expect(fewest > 0, "%s to have a ready pod at every moment", u.app)
	s.print(good, fmt.Sprintf("%s never had fewer than %s: no downtime.", u.app, text.Count(fewest, "ready pod")))
}
