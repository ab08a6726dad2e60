package demo

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/provider/dataservice"
	"github.com/tidegate/tidegate/lab/engines"
	"github.com/tidegate/tidegate/lab/workload"
)

const standInNotice = "The search engine is the lab's stand-in for OpenSearch, which the policy names as the data service logs."

const policyManifest = `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: tidegate, name: tidegate-policy},
  data: {policy.yaml: 'dataServices: [{name: logs, type: OpenSearch, url: %q}]'}}`

var index = engines.Index{Name: "logs", Shards: 6, Copies: 2, Documents: 600}

// startSearch makes every pod a member of a stand-in for OpenSearch, and loads index into that.
func (s *session) startSearch(masters engines.Masters) (engine *engines.StandIn) {
	s.do(func(context.Context) (err error) {
		engine, err = engines.NewStandIn(masters, 300*time.Millisecond)
		return err
	})
	if s.err != nil {
		return nil
	}
	life, end := context.WithCancel(s.ctx)
	var following sync.WaitGroup
	// If this fails no member joins, which the wait below reports.
	following.Go(func() { _ = engines.Follow(life, engine, s.Lab.Kube, metav1.NamespaceDefault, workload.AppLabel) })
	s.undo = append(s.undo, engine.Close, following.Wait, end)

	s.apply(fmt.Sprintf(policyManifest, engine.URL()))
	s.eventually(func(ctx context.Context) error { return s.joined(ctx, engine.URL()) })
	s.do(func(ctx context.Context) error { return engine.Load(ctx, index) })
	return engine
}

// joined returns nil if every pod is a member of the engine at url.
func (s *session) joined(ctx context.Context, url string) error {
	service, err := dataservice.Open(ctx, nil, policy.DataService{Type: policy.OpenSearch, URL: url})
	if err != nil {
		return err
	}
	pods, err := s.Lab.Kube.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list pods: %w", err)
	}
	for _, pod := range pods.Items {
		joined, err := service.Joined(ctx, data.Member{Namespace: pod.Namespace, Pod: pod.Name})
		if err != nil {
			return err
		}
		if !joined {
			return fmt.Errorf("expected %s to join the search engine", pod.Name)
		}
	}
	return nil
}

// everyDocument checks and says that no data was lost.
func (s *session) everyDocument(engine *engines.StandIn) {
	s.do(func(ctx context.Context) error {
		found, err := engine.Count(ctx, index.Name)
		if err != nil {
			return err
		}
		s.expect(found == index.Documents, "%d documents, but a search finds %d", index.Documents, found)
		s.expect(engine.Lost() == 0, "every member to be empty when it stopped, but %d shard copies were lost", engine.Lost())
		s.say("A search finds all %d documents, and no member held a shard when it stopped.", found)
		return nil
	})
}
