// Package loop is the work queue that drives the lab's simulated controllers.
package loop

import (
	"context"
	"log/slog"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const workers = 8

// Queue syncs each object that is added to it, and retries a sync that fails.
type Queue struct {
	workqueue.TypedRateLimitingInterface[cache.ObjectName]
	sync func(context.Context, cache.ObjectName) error
}

// New returns a queue that does nothing until Run.
func New(sync func(context.Context, cache.ObjectName) error) *Queue {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](50*time.Millisecond, time.Second)
	return &Queue{workqueue.NewTypedRateLimitingQueue(retries), sync}
}

// Run works until ctx ends, and returns once no sync is under way.
func (q *Queue) Run(ctx context.Context, log *slog.Logger) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for q.work(ctx, log) {
			}
		})
	}
	<-ctx.Done()
	q.ShutDown()
	running.Wait()
}

func (q *Queue) work(ctx context.Context, log *slog.Logger) bool {
	name, shutDown := q.Get()
	if shutDown {
		return false
	}
	defer q.Done(name)
	err := q.sync(ctx, name)
	if err == nil || apierrors.IsNotFound(err) || ctx.Err() != nil {
		q.Forget(name)
		return ctx.Err() == nil
	}
	if !apierrors.IsConflict(err) {
		log.Warn("sync failed", "object", name, "error", err)
	}
	q.AddRateLimited(name)
	return true
}

// Watch calls changed for each event of an informer. before is nil for a new object, and after for
// a deleted one.
func Watch[T any](informer cache.SharedInformer, changed func(before, after *T)) error {
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { changed(nil, object.(*T)) },
		UpdateFunc: func(before, after any) { changed(before.(*T), after.(*T)) },
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			changed(object.(*T), nil)
		},
	})
	return err
}
