package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	probesPerPatience = 5
	checksPerPatience = 40
)

var errNoReply = errors.New("no reply")

// probe notices what a watch cannot: a connection or an etcd that has gone silent looks like a quiet cluster.
func (c *Cache) probe(ctx context.Context) {
	attempt, cancel := context.WithTimeout(ctx, c.patience/2)
	_, err := c.client.CoreV1().Namespaces().Get(attempt, metav1.NamespaceSystem, metav1.GetOptions{})
	cancel()
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		err = nil // an answer all the same
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.unanswered = err
	if err == nil {
		if c.silence() != nil {
			// The watches may be dead or far behind, and nothing would tell.
			for _, f := range c.feeds {
				f.restart(c.answered)
			}
		}
		c.answered = time.Now()
	}
}

func (c *Cache) monitor(ctx context.Context) {
	for running := true; running; {
		running = Sleep(ctx, c.patience/checksPerPatience)
		c.mu.Lock()
		c.assess(ctx)
		c.mu.Unlock()
	}
}

// Sleep waits for a time, and reports whether it passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// The methods below need mu.

// assess brings Err up to date.
func (c *Cache) assess(ctx context.Context) {
	err := c.staleness()
	if ctx.Err() != nil {
		err = fmt.Errorf("the cluster is no longer watched: %w", context.Cause(ctx))
	} else if i := slices.IndexFunc(c.feeds, func(f *feed) bool { return !f.filled }); i >= 0 {
		err = cmp.Or(c.feeds[i].err, c.err)
	}
	if fmt.Sprint(err) != fmt.Sprint(c.err) {
		c.err = err
		c.changed.fire()
	}
}

func (c *Cache) staleness() error {
	if err := c.silence(); err != nil {
		return err
	}
	for _, f := range c.feeds {
		if f.overdue() {
			return cmp.Or(f.err, fmt.Errorf("catching up with %s", f.resource))
		}
	}
	return nil
}

func (c *Cache) silence() error {
	if time.Since(c.answered) < c.patience {
		return nil
	}
	return fmt.Errorf("the API server has not answered for %s: %w", c.patience, cmp.Or(c.unanswered, errNoReply))
}

func (c *Cache) startFailure(unfilled []*feed) error {
	for _, f := range unfilled {
		switch {
		case f.err != nil:
			return f.err
		case c.silence() != nil:
			return fmt.Errorf("list %s: %w", f.resource, c.silence())
		}
	}
	return nil
}
