// Package deadline keeps a request from being sent after its context's deadline.
//
// Go cancels a context from a timer. After a process has been frozen, a goroutine can run before the overdue timer
// fires. It would then send a call whose lease has expired, which could land after the call's repeat or its undo.
package deadline

import (
	"context"
	"net/http"
	"time"
)

// Check returns context.DeadlineExceeded if the clock is past the deadline, whether or not the context has ended yet.
func Check(ctx context.Context) error {
	if end, ok := ctx.Deadline(); ok && !time.Now().Before(end) {
		return context.DeadlineExceeded
	}
	return nil
}

// Enforce returns a transport that passes a request on only if Check allows it.
func Enforce(next http.RoundTripper) http.RoundTripper { return transport{next} }

type transport struct{ next http.RoundTripper }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := Check(request.Context()); err != nil {
		if request.Body != nil {
			request.Body.Close() // RoundTrip must close the body, even when it fails.
		}
		return nil, err
	}
	return t.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the transport underneath, as it does with its own wrappers.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }
