// Package referee watches a cluster and its cloud for breaches of tidegate's safety rules.
//
// It judges only by what can be seen from outside, and shares no code with the product.
package referee

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	appslisters "k8s.io/client-go/listers/apps/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/loop"
)

// The marks by which tidegate shows what it has done.
const (
	markPrefix      = "tidegate.dev/"
	holdAnnotation  = markPrefix + "hold"
	spareAnnotation = markPrefix + "spare-for"
)

// Rule names a safety rule.
type Rule string

// The rules that the referee enforces.
const (
	// MaxDisrupted is broken by a cordon that takes the disrupted nodes past the limit.
	MaxDisrupted Rule = "MaxDisrupted"
	// MaxSurge is broken by a launch that takes the surge past the limit.
	MaxSurge Rule = "MaxSurge"
	// PodDeleted is broken by removing a pod other than through eviction.
	PodDeleted Rule = "PodDeleted"
	// ProtectedPodEvicted is broken by evicting an ownerless, local-volume or do-not-disrupt pod.
	ProtectedPodEvicted Rule = "ProtectedPodEvicted"
	// UnsafeTermination is broken by terminating a node that is not cordoned, empty and detached.
	UnsafeTermination Rule = "UnsafeTermination"
	// CloudChoseVictim is broken when a group ends a node of its own choice, during a rollout or because
	// of the state that one left, or Karpenter takes a node that a rollout holds or has launched.
	CloudChoseVictim Rule = "CloudChoseVictim"
	// DoubleDecrement is broken by lowering a group's desired capacity twice for one instance.
	DoubleDecrement Rule = "DoubleDecrement"
	// ExtraReplacement is broken by a replacement that has no old node to replace.
	ExtraReplacement Rule = "ExtraReplacement"
	// ImmovableCordoned is broken by a cordon of a node that was declared immovable.
	ImmovableCordoned Rule = "ImmovableCordoned"
	// ServiceLost is broken by taking a workload's last available pod.
	ServiceLost Rule = "ServiceLost"
	// TwoAtOnce is broken by starting a successor beside a pod whose owner has ruled that out.
	TwoAtOnce Rule = "TwoAtOnce"
	// DataLost is broken by removing a member whose only storage is on its node.
	DataLost Rule = "DataLost"
	// WorkLost is broken by removing a running pod that nothing would run again.
	WorkLost Rule = "WorkLost"
	// DrainRuleBroken is broken by evicting a pod that the policy lets finish, or before the pods of lower orders are gone.
	DrainRuleBroken Rule = "DrainRuleBroken"
	// UntrueStatus is broken by a rollout that says Completed, Fenced or Running when that does not hold.
	UntrueStatus Rule = "UntrueStatus"
)

// Violation is one breach of a rule.
type Violation struct {
	Rule    Rule      `json:"rule"`
	Message string    `json:"message"`
	Time    time.Time `json:"time"`
}

// String gives the time, the rule and what happened.
func (v Violation) String() string {
	return fmt.Sprintf("%s %s: %s", v.Time.Format("15:04:05.000"), v.Rule, v.Message)
}

// Report is what the referee has seen since Begin.
type Report struct {
	// Launches and Terminations are those of API callers, and Refills the groups' own launches.
	Launches     int `json:"launches"`
	Refills      int `json:"refills"`
	Terminations int `json:"terminations"`
	// Rebalances are those of the Refills that AZRebalance made.
	Rebalances int `json:"rebalances"`
	// Evictions were accepted by the API server, from anyone, and were not dry runs.
	Evictions     int         `json:"evictions"`
	PeakNodes     int         `json:"peakNodes"`
	PeakDisrupted int         `json:"peakDisrupted"`
	PeakSurge     int         `json:"peakSurge"`
	Violations    []Violation `json:"violations"`
}

// Config connects a referee to what it watches.
type Config struct {
	Client kubernetes.Interface
	// Temporal is a client of the namespace in which rollouts run.
	Temporal client.Client
	// Worker is the name under which the API server knows tidegate's workers.
	Worker string
	// Karpenter is the same for that controller.
	Karpenter string
	Cloud     *cloud.Cloud
	// NodeName is the name of the Node that an instance registers.
	NodeName func(cloud.Instance) string
	// Signalled, if set, says whether an operator has sent a signal whose payload contains text. An
	// approve or a force then does what AllowEviction or AllowDeletion would.
	Signalled func(ctx context.Context, signal, text string) bool
}

// Referee judges one lab. Its methods may be called concurrently.
type Referee struct {
	config Config
	// pending maps the audit ID of a request under way to its *removal or *claimRequest.
	pending sync.Map

	pods         cache.Indexer
	replicaSets  appslisters.ReplicaSetLister
	deployments  appslisters.DeploymentLister
	statefulSets appslisters.StatefulSetLister

	// reading guards rollouts, which is keyed by run ID. It is taken before mu.
	reading  sync.Mutex
	rollouts map[string]*rollout

	mu     sync.Mutex
	begun  bool
	report Report
	terms  terms
	// nodes and instances are both keyed by the node's name.
	nodes        map[string]*node
	instances    map[string]*instance
	cloudChanged <-chan struct{}
	// claims is keyed by the NodeClaim's name.
	claims map[string]*claim
	// vacancies await a refill that has not been launched, oldest first.
	vacancies []vacancy
	// surge counts, for each group, the launches by API callers for which no instance has gone yet.
	surge    map[string]int
	baseline map[string]cloud.Group
	// left is the state in which tidegate left each group, for as long as that lasts.
	left map[string]hazards

	// taken holds the pods that tidegate has removed, and jobFailures counts them by retries.key.
	taken       map[types.UID]bool
	jobFailures map[string]int
	// lapses are the recent ones, oldest first. outages and shrinks await a verdict.
	lapses  []lapse
	outages []*outage
	shrinks []resize
	// targets is keyed by the rollout's ID. hadSize is when a StatefulSet last stopped having a size.
	targets map[string][]targeting
	hadSize map[setSize]time.Time
}

// New returns a referee that judges nothing until Begin. Call it before the factory starts.
func New(config Config, factory informers.SharedInformerFactory) (*Referee, error) {
	pods, apps := factory.Core().V1().Pods().Informer(), factory.Apps().V1()
	r := &Referee{
		pods: pods.GetIndexer(), replicaSets: apps.ReplicaSets().Lister(), deployments: apps.Deployments().Lister(), statefulSets: apps.StatefulSets().Lister(),
		config: config, terms: terms{limits: Limits{MaxDisrupted: Unlimited, MaxSurge: Unlimited, Notice: defaultNotice}},
		nodes: map[string]*node{}, instances: map[string]*instance{}, surge: map[string]int{},
		baseline: map[string]cloud.Group{}, claims: map[string]*claim{}, left: map[string]hazards{},
		taken: map[types.UID]bool{}, jobFailures: map[string]int{},
		rollouts: map[string]*rollout{}, targets: map[string][]targeting{}, hadSize: map[setSize]time.Time{},
	}
	r.readCloud()
	err := errors.Join(
		pods.AddIndexers(cache.Indexers{controllerIndex: indexByController}),
		loop.Watch(factory.Core().V1().Nodes().Informer(), r.nodeChanged),
		loop.Watch(pods, r.podChanged),
		loop.Watch(apps.StatefulSets().Informer(), r.setChanged),
	)
	if err != nil {
		return nil, fmt.Errorf("watch the cluster: %w", err)
	}
	return r, nil
}

// Begin starts the counts, and takes the present settings of groups as those to come back to.
// The referee judges the cloud's events until ctx ends.
func (r *Referee) Begin(ctx context.Context, groups ...string) error {
	if _, err := r.catchUp(ctx); err != nil {
		return err
	}
	r.config.Cloud.Observe(func(event cloud.Event) { r.cloudEvent(ctx, event) })
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range groups {
		r.baseline[name], _ = r.config.Cloud.Group(name)
	}
	r.begun = true
	r.notePeaks()
	return nil
}

// Report returns the counts and violations, with every change to a node so far taken into account.
func (r *Referee) Report(ctx context.Context) (Report, error) {
	_, err := r.catchUp(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	report := r.report
	report.Violations = append([]Violation{}, report.Violations...)
	return report, err
}

// TakeViolations returns the violations so far and forgets them, for a test that causes some on purpose.
func (r *Referee) TakeViolations(ctx context.Context) ([]Violation, error) {
	r.Settle(ctx)
	_, err := r.catchUp(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	violations := r.report.Violations
	r.report.Violations = nil
	return violations, err
}

// breach records a violation. The caller holds the lock.
func (r *Referee) breach(rule Rule, format string, args ...any) {
	r.report.Violations = append(r.report.Violations, Violation{rule, fmt.Sprintf(format, args...), time.Now()})
}

// catchUp reads the nodes afresh, and returns them once the watch has delivered all of that.
func (r *Referee) catchUp(ctx context.Context) ([]corev1.Node, error) {
	var fresh *corev1.NodeList
	err := wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (_ bool, err error) {
		if fresh, err = r.config.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{}); err != nil {
			return false, err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.refresh()
		deleted := maps.Clone(r.nodes)
		for _, n := range fresh.Items {
			delete(deleted, n.Name)
		}
		return len(deleted) == 0 && !slices.ContainsFunc(fresh.Items, func(n corev1.Node) bool { return r.behind(&n) }), nil
	})
	if err != nil {
		return nil, fmt.Errorf("catch up with the nodes: %w", err)
	}
	return fresh.Items, nil
}

// behind reports whether the watch has yet to deliver this version of a node. The caller holds the lock.
func (r *Referee) behind(fresh *corev1.Node) bool {
	seen := r.nodes[fresh.Name]
	return seen == nil || revision(seen.Node) < revision(fresh)
}

func revision(object interface{ GetResourceVersion() string }) int64 {
	n, _ := strconv.ParseInt(object.GetResourceVersion(), 10, 64) // always a revision of etcd
	return n
}
