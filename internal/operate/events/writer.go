package events

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

const (
	// renewAfter keeps an Event alive through a long pause. The API server drops one an hour after its last write.
	renewAfter = 15 * time.Minute
	// rewordAfter is how often a pause whose numbers keep changing is written.
	rewordAfter = time.Minute
	maxWrites   = 50
	// writePatience bounds the requests of one round.
	writePatience = 30 * time.Second

	component = "tidegate"
)

// entry is one write of a notice.
type entry struct {
	subject
	notice
	about corev1.ObjectReference
	at    time.Time
	// count is how often this worker has written the Event.
	count int32
	// last is set if nothing is to follow.
	last bool
}

// writer writes the notices that are new, or old enough to expire.
type writer struct {
	events  typedcorev1.EventsGetter
	written map[subject]entry
}

func newWriter(client typedcorev1.EventsGetter) *writer {
	return &writer{client, map[subject]entry{}}
}

// due returns what to write now: warnings first, and then those written longest ago.
func (w *writer) due(s state, c *snapshot.Cluster, now time.Time) []entry {
	var due []entry
	notices := s.notices(c)
	for on, before := range w.written {
		if about, _ := find(c, on.object); about != before.about {
			delete(w.written, on)
		} else if _, open := notices[on]; !open {
			due = append(due, entry{subject: on, notice: closing(on, about, s.ledger, c), about: about, at: now, count: 1, last: true})
		}
	}
	for on, n := range notices {
		about, found := find(c, on.object)
		if !found {
			continue
		}
		e, before := entry{subject: on, notice: n, about: about, at: now, count: 1}, w.written[on]
		if e.name() == before.name() {
			if age := now.Sub(before.at); age < rewordAfter || age < renewAfter && n == before.notice {
				continue
			}
			e.count += before.count
		}
		due = append(due, e)
	}
	slices.SortFunc(due, func(a, b entry) int {
		// Warning is later in the alphabet than Normal.
		return cmp.Or(cmp.Compare(b.kind, a.kind), w.written[a.subject].at.Compare(w.written[b.subject].at), cmp.Compare(a.object, b.object))
	})
	return due[:min(len(due), maxWrites)]
}

// write returns the first error. What fails is due again in the next round.
func (w *writer) write(ctx context.Context, due []entry) (first error) {
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	for _, e := range due {
		err := w.put(ctx, e)
		if apierrors.IsForbidden(err) && e.about.Namespace != "" {
			// A namespace that is being deleted, or has used up a quota, must not keep the others' Events back.
			// Its Event counts as written, so that it is not tried again in every round.
			first = cmp.Or(first, fmt.Errorf("write an Event of %s: %w", e.object, err))
			err = nil
		}
		switch {
		case apierrors.IsForbidden(err), errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("write an Event: %w", err)
		case err != nil:
			first = cmp.Or(first, fmt.Errorf("write an Event of %s: %w", e.object, err))
		case e.last:
			delete(w.written, e.subject)
		default:
			w.written[e.subject] = e
		}
	}
	return first
}

// name is the same on every worker, so that they share one Event. A pause keeps its Event as its wording changes.
func (e entry) name() string {
	wording := e.message
	if e.kind == corev1.EventTypeWarning {
		wording = ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{string(e.about.UID), e.rollout, e.reason, wording}))
	return fmt.Sprintf("%s.%x", component, sum[:12])
}

// renewal is the patch of an Event that exists.
type renewal struct {
	Message       string      `json:"message"`
	LastTimestamp metav1.Time `json:"lastTimestamp"`
	Count         int32       `json:"count"`
}

func (w *writer) put(ctx context.Context, e entry) error {
	at := metav1.NewTime(e.at)
	events := w.events.Events(cmp.Or(e.about.Namespace, metav1.NamespaceDefault)) // That is where a node's must be.
	_, err := events.Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: e.name()},
		InvolvedObject: e.about,
		Type:           e.kind, Reason: e.reason, Message: e.message, FirstTimestamp: at, LastTimestamp: at, Count: 1,
		Source: corev1.EventSource{Component: component}, ReportingController: component,
	}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	// kubectl shows when an Event was last seen only if its count is above 1.
	patch, _ := json.Marshal(renewal{e.message, at, max(2, e.count)}) // This type always encodes.
	_, err = events.Patch(ctx, e.name(), types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
