package plane

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
)

// record is one key of etcd or a range of them, in the form of its JSON gateway.
type record struct {
	Key      []byte `json:"key"`
	RangeEnd []byte `json:"range_end,omitempty"`
	Value    []byte `json:"value,omitempty"`
	Limit    int    `json:"limit,omitempty"`
}

const pollPeriod = 50 * time.Millisecond

// rememberPristine waits for the namespaces that the API server makes after it reports ready, or
// Reset would delete them.
func (p *Plane) rememberPristine(ctx context.Context) error {
	err := wait.PollUntilContextTimeout(ctx, pollPeriod, 2*time.Minute, true, func(ctx context.Context) (_ bool, err error) {
		p.pristine, err = p.records(ctx)
		for _, name := range []string{"default", "kube-node-lease", "kube-public", "kube-system"} {
			if _, made := p.pristine["/registry/namespaces/"+name]; !made {
				return false, err
			}
		}
		return true, nil
	})
	if err != nil {
		return fmt.Errorf("wait for the system namespaces: %w", err)
	}
	return nil
}

// Reset returns the plane to its state after Start, far more cheaply than a new one starts. Every
// client that writes must have stopped.
//
// It works on etcd itself, so it covers every kind, custom ones too, and no finalizer or webhook
// can hold it up. The API server follows through its watches. The controllers are ended, so nothing
// that they remember reaches the next use.
func (p *Plane) Reset(ctx context.Context) error {
	p.auditor.Store(nil)
	p.stopControllers()
	// A write that was under way when its client stopped may land during a pass.
	for {
		changed, err := p.restore(ctx)
		if err != nil {
			return fmt.Errorf("reset the control plane: %w", err)
		}
		if !changed {
			break
		}
	}
	if !p.Serving() {
		return p.startAPIServer(ctx)
	}
	return p.awaitCaches(ctx)
}

// awaitCaches waits until the API server's caches, which informers start from, hold none of the
// objects that would make a controller act.
func (p *Plane) awaitCaches(ctx context.Context) error {
	client, err := metadata.NewForConfig(p.Config(Simulator))
	if err != nil {
		return fmt.Errorf("make a metadata client: %w", err)
	}
	for group, resources := range map[string][]string{
		"":      {"nodes", "persistentvolumeclaims", "persistentvolumes", "pods"},
		"apps":  {"daemonsets", "deployments", "replicasets", "statefulsets"},
		"batch": {"jobs"},
	} {
		for _, resource := range resources {
			api := client.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource})
			err := wait.PollUntilContextCancel(ctx, pollPeriod, true, func(ctx context.Context) (bool, error) {
				cached, err := api.List(ctx, metav1.ListOptions{ResourceVersion: "0"})
				return err == nil && len(cached.Items) == 0, err
			})
			if err != nil {
				return fmt.Errorf("wait until the API server forgets its %s: %w", resource, err)
			}
		}
	}
	return nil
}

func (p *Plane) restore(ctx context.Context) (changed bool, err error) {
	current, err := p.records(ctx)
	if err != nil {
		return false, err
	}
	for key, now := range current {
		if _, keep := p.pristine[key]; !keep {
			changed = true
			if _, err := p.callEtcd(ctx, "deleterange", record{Key: now.Key}); err != nil {
				return false, err
			}
		}
	}
	for key, was := range p.pristine {
		if !bytes.Equal(current[key].Value, was.Value) {
			changed = true
			if _, err := p.callEtcd(ctx, "put", was); err != nil {
				return false, err
			}
		}
	}
	return changed, nil
}

// records reads every object but those that the API server keeps up to date by itself.
func (p *Plane) records(ctx context.Context) (map[string]record, error) {
	records := map[string]record{}
	// The gateway refuses a reply of more than 4 MiB.
	next := record{Key: []byte("/registry/"), RangeEnd: []byte("/registry0"), Limit: 100}
	for {
		page, err := p.callEtcd(ctx, "range", next)
		if err != nil || len(page) == 0 {
			return records, err
		}
		for _, r := range page {
			key := string(r.Key)
			if !strings.HasPrefix(key, "/registry/leases/kube-system/apiserver-") {
				records[key] = r
			}
			next.Key = []byte(key + "\x00")
		}
	}
}

func (p *Plane) callEtcd(ctx context.Context, method string, arguments record) (records []record, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s %s in etcd: %w", method, arguments.Key, err)
		}
	}()
	body, err := json.Marshal(arguments)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.etcdURL()+"/v3/kv/"+method, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answers %s", response.Status)
	}
	var reply struct {
		Records []record `json:"kvs"`
	}
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply.Records, err
}
