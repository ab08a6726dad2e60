package referee

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// The actions of drain rules, in lower case.
const (
	actionWait  = "wait"
	actionEvict = "evict"
	actionStay  = "stay"
)

// drainRule is one of the policy's drain.rules.
type drainRule struct {
	Selector, Action, Order string
	Namespaces              oneOrMany
}

// oneOrMany is a list that may be written as its only item.
type oneOrMany []string

func (l *oneOrMany) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*l = []string{node.Value}
		return nil
	}
	return node.Decode((*[]string)(l))
}

type drainRules []drainRule

// operatorRules are the ones that tidegate's documentation gives as built in.
var operatorRules = drainRules{
	{Selector: "longhorn.io/component in (instance-manager,share-manager)", Action: actionEvict},
	{Selector: "longhorn.io/component=backing-image-manager", Action: actionStay},
	{Selector: "app in (rook-ceph-crashcollector,rook-ceph-exporter)", Action: actionStay},
}

// readDrainRules returns the rules of the policy as it is now. One that does not parse has none.
func (r *Referee) readDrainRules(ctx context.Context) (drainRules, error) {
	stored, err := r.config.Client.CoreV1().ConfigMaps(program).Get(ctx, "tidegate-policy", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the policy: %w", err)
	}
	var policy struct{ Drain struct{ Rules drainRules } }
	_ = yaml.Unmarshal([]byte(stored.Data["policy.yaml"]), &policy) // What does not parse excuses nothing.
	return policy.Drain.Rules, nil
}

func (rules drainRules) first(pod *corev1.Pod) drainRule {
	for _, rule := range rules {
		selector, err := labels.Parse(rule.Selector)
		inNamespace := len(rule.Namespaces) == 0 || slices.Contains(rule.Namespaces, pod.Namespace)
		if err == nil && inNamespace && selector.Matches(labels.Set(pod.Labels)) {
			return rule
		}
	}
	return drainRule{}
}

func (rules drainRules) action(pod *corev1.Pod) string {
	if action := rules.first(pod).Action; action != "" {
		return strings.ToLower(action)
	}
	return operatorRules.first(pod).Action
}

func (rules drainRules) order(pod *corev1.Pod) int {
	order, _ := strconv.Atoi(rules.first(pod).Order) // Absent means 0.
	return order
}

// judgeDrainRules notes an eviction that a Wait rule forbids, or that comes before its order.
func (r *Referee) judgeDrainRules(ctx context.Context, v *removal, rules drainRules) error {
	if v.action == actionWait {
		v.breaks(DrainRuleBroken, "a drain rule lets it finish")
	}
	r.mu.Lock()
	host := r.nodes[v.pod.Spec.NodeName]
	// An evacuation leaves pods behind, and those of a dead node are never seen to stop.
	inOrder := host != nil && host.held() && !r.dead(host.Name)
	notice := r.terms.limits.Notice
	r.mu.Unlock()
	if !inOrder || !slices.ContainsFunc(rules, func(rule drainRule) bool { return rule.Order != "" }) {
		return nil
	}
	pods, err := r.config.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + host.Name})
	if err != nil {
		return fmt.Errorf("list the pods of node %s: %w", host.Name, err)
	}
	for _, other := range pods.Items {
		// tidegate need not know yet of a pod that has just come. Longhorn's instance manager goes after all others.
		known := other.CreationTimestamp.Add(notice).Before(time.Now()) || other.CreationTimestamp.Time.Before(v.pod.CreationTimestamp.Time)
		leaves := mustMove(&other) && rules.action(&other) != actionStay && other.Labels["longhorn.io/component"] != "instance-manager"
		if known && leaves && rules.order(&other) < rules.order(v.pod) {
			v.breaks(DrainRuleBroken, "pod "+other.Namespace+"/"+other.Name+" has a lower order and is still on the node")
			break
		}
	}
	return nil
}

// staysByRule reports whether a Stay rule lets a pod end with its node. No rule overrides an annotation or a PDB, so a pod
// under a PDB must have been evicted, unless it has come back since the cordon.
func (r *Referee) staysByRule(ctx context.Context, v *removal) (bool, error) {
	pod := v.pod
	if v.action != actionStay || protected(pod) {
		return false, nil
	}
	if pod.DeletionTimestamp != nil || !available(pod, 0, time.Now()) || r.cameAfterCordon(pod) {
		return true, nil
	}
	pdbs, err := r.config.Client.PolicyV1().PodDisruptionBudgets(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, fmt.Errorf("list the PDBs of %s: %w", pod.Namespace, err)
	}
	return !slices.ContainsFunc(pdbs.Items, func(pdb policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
		return err == nil && selector.Matches(labels.Set(pod.Labels))
	}), nil
}

func (r *Referee) cameAfterCordon(pod *corev1.Pod) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	host := r.nodes[pod.Spec.NodeName]
	return host != nil && host.held() && !pod.CreationTimestamp.Time.Before(host.outSince.Truncate(time.Second))
}
