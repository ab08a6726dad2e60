package engines

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/tidegate/tidegate/lab/proc"
)

// fleet is the processes of a real engine, behind a proxy that plays their Kubernetes Service.
type fleet struct {
	sandbox
	front *proc.Server
	// enrol prepares a new member, with mu held. launch starts its process.
	enrol  func(*member) error
	launch func(context.Context, *member) (*proc.Process, error)

	mu      sync.Mutex
	ports   proc.Ports
	members map[string]*member
	// serving has the oldest first, which is the surest to have joined.
	serving []*member
}

// member keeps its ports across restarts, since Solr names a node after them.
type member struct {
	name            string
	http, transport proc.Port

	mu      sync.Mutex
	process *proc.Process
}

func (m *member) url() string { return "http://" + m.http.Address() }

func (f *fleet) open() (err error) {
	f.members = map[string]*member{}
	if f.sandbox, err = newSandbox(); err != nil {
		return err
	}
	f.front, err = proc.Serve(http.HandlerFunc(f.forward))
	return err
}

func (f *fleet) forward(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	serving := slices.Clone(f.serving)
	f.mu.Unlock()
	if len(serving) == 0 {
		http.Error(w, "no member is up", http.StatusServiceUnavailable)
		return
	}
	httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: serving[0].http.Address()}).ServeHTTP(w, r)
}

func (f *fleet) URL() string { return f.front.URL }

func (f *fleet) member(name string) (*member, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m := f.members[name]; m != nil {
		return m, nil
	}
	m := &member{name: name}
	if err := f.ports.Reserve(&m.http, &m.transport); err != nil {
		return nil, err
	}
	if err := f.enrol(m); err != nil {
		return nil, err
	}
	f.members[name] = m
	return m, nil
}

func (f *fleet) Start(ctx context.Context, name string) error {
	m, err := f.member(name)
	if err != nil {
		return fmt.Errorf("prepare member %s: %w", name, err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.process.Running() {
		return nil
	}
	if m.process, err = f.launch(ctx, m); err != nil {
		return fmt.Errorf("member %s: %w", name, err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.serving = append(f.serving, m)
	return nil
}

func (f *fleet) Stop(name string) {
	// A JVM that is told to stop exits with 143, which Stop takes for a failure.
	f.end(name, func(p *proc.Process) { _ = p.Stop() })
}

func (f *fleet) end(name string, how func(*proc.Process)) {
	f.mu.Lock()
	m := f.members[name]
	f.mu.Unlock()
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	f.mu.Lock()
	f.serving = slices.DeleteFunc(f.serving, func(other *member) bool { return other == m })
	f.mu.Unlock()
	how(m.process)
}

func (f *fleet) Close() {
	if f.front != nil {
		f.front.Close()
	}
	f.mu.Lock()
	names := slices.Collect(maps.Keys(f.members))
	f.mu.Unlock()
	for _, name := range names {
		f.end(name, (*proc.Process).Kill)
	}
	f.ports.Release()
	_ = os.RemoveAll(f.dir) // It is temporary either way.
}

// call sends JSON to the cluster and decodes the answer into reply, unless that is nil.
func (f *fleet) call(ctx context.Context, method, path, body string, reply any) error {
	request, err := http.NewRequestWithContext(ctx, method, f.URL()+path, strings.NewReader(body))
	if err != nil {
		return fmt.Errorf("%s %s: %w", method, path, err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(string(answer))
	}
	if err == nil && reply != nil {
		err = json.Unmarshal(answer, reply)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %s: %w", method, path, response.Status, err)
	}
	return nil
}
