package plane

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// record is one key of etcd, in the form of its JSON gateway.
type record struct {
	Key      []byte `json:"key"`
	RangeEnd []byte `json:"range_end,omitempty"`
	Value    []byte `json:"value,omitempty"`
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
	all, err := p.callEtcd(ctx, "range", record{Key: []byte("/registry/"), RangeEnd: []byte("/registry0")})
	if err != nil {
		return nil, err
	}
	records := make(map[string]record, len(all))
	for _, r := range all {
		if key := string(r.Key); !strings.HasPrefix(key, "/registry/leases/kube-system/apiserver-") {
			records[key] = r
		}
	}
	return records, nil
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
