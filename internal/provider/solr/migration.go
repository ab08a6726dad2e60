package solr

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/provider/rest"
)

// Solr refuses a placement within moments. Waiting that long keeps a retry from looking like progress.
const (
	verdictPolls  = 8
	verdictPeriod = 250 * time.Millisecond
)

type migration struct {
	ID      string   `json:"async"`
	Sources []string `json:"sourceNodes"`
	Targets []string `json:"targetNodes"`
	// Wait keeps each old replica until its copy is active. By default, only leaders are kept that long.
	Wait bool `json:"waitForFinalState"`
}

// request is what Solr remembers of an asynchronous request.
type request struct {
	Status    struct{ State string }
	Exception struct{ Msg string }
	// Failure is a string or an object.
	Failure json.RawMessage
}

func (r request) running() bool { return r.Status.State == "submitted" || r.Status.State == "running" }
func (r request) failed() bool  { return r.Status.State == "failed" }
func (r request) ended() bool   { return r.failed() || r.Status.State == "completed" }

// failure says why an ended request left replicas behind. One that timed out counts as completed and has no words.
func (r request) failure() string {
	if words := cmp.Or(r.Exception.Msg, string(r.Failure)); words != "" {
		return "the migration failed: " + words
	}
	return "the migration " + r.Status.State + " but replicas remain: they are new, or their copies did not recover within Solr's time limit"
}

func (s service) readRequest(ctx context.Context, id string) (request, error) {
	var r request
	call := command("read the migration's status", "REQUESTSTATUS", id)
	if err := s.api.Do(ctx, call, &r); err != nil {
		return request{}, err
	}
	if r.Status.State == "" {
		return request{}, fmt.Errorf("%s: %w", call.Action, rest.ErrForeign)
	}
	return r, nil
}

func (s service) forget(ctx context.Context, id string) error {
	return s.api.Do(ctx, command("delete the migration's status", "DELETESTATUS", id), nil)
}

// migrate starts a migration in place of the last one, and returns its early state.
func (s service) migrate(ctx context.Context, m migration, last request, record data.Recorder) (request, error) {
	if err := record(ctx, data.Undo{Kind: data.Migration, Name: m.ID}); err != nil {
		return request{}, err
	}
	if last.ended() {
		if err := s.forget(ctx, m.ID); err != nil {
			return request{}, err
		}
	}
	m.Wait = true
	refused := s.api.Do(ctx, rest.Request{Action: "start the migration", Method: http.MethodPost, Path: "/api/cluster/replicas/migrate", Body: m}, nil)
	for poll := 1; ; poll++ {
		now, err := s.readRequest(ctx, m.ID)
		// If the request exists after all, another worker was first or only the reply was lost.
		if refused != nil && !now.running() && !now.ended() {
			return request{}, refused
		}
		if err != nil || now.ended() || poll == verdictPolls {
			return now, err
		}
		select {
		case <-ctx.Done():
			return request{}, ctx.Err()
		case <-time.After(verdictPeriod):
		}
	}
}
