package karpenter

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tidegate/tidegate/internal/api/pool"
)

const (
	pollPeriod = 100 * time.Millisecond
	// echoWait is how long something that has happened may take to show in a watch or an event.
	echoWait = time.Second
)

// Launch creates a claim named after the order's token, so that a repeat finds the same one.
func (p *Provider) Launch(ctx context.Context, name string, order pool.Order, need pool.Need) (pool.Launch, error) {
	launch, err := p.launch(ctx, name, order, need)
	return launch, describeError("launch a node in", name, err)
}

func (p *Provider) launch(ctx context.Context, name string, order pool.Order, need pool.Need) (pool.Launch, error) {
	c, err := p.claim(ctx, name, order.Token)
	if err != nil {
		return pool.Launch{}, err
	}
	if c == nil {
		if refusal, err := p.create(ctx, name, order, need); refusal.Declined != "" || err != nil {
			return refusal, err
		}
	}
	return p.awaitVerdict(ctx, name, order.Token)
}

// create makes the claim, unless it returns a Launch that is declined.
func (p *Provider) create(ctx context.Context, name string, order pool.Order, need pool.Need) (pool.Launch, error) {
	p.creating.Lock()
	defer p.creating.Unlock()
	np, claims, err := p.read(ctx, name)
	isOurs := func(c *nodeClaim) bool { return c.Name == order.Token }
	if err != nil {
		return pool.Launch{}, err
	}
	c, refusal := prepare(np, slices.DeleteFunc(claims, isOurs), order, need)
	if c == nil {
		return refusal, nil
	}
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(c)
	if err != nil {
		return pool.Launch{}, fmt.Errorf("encode the NodeClaim: %w", err)
	}
	_, err = p.claims.Create(ctx, &unstructured.Unstructured{Object: object}, metav1.CreateOptions{})
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return pool.Launch{Declined: words("the API server rejected the NodeClaim", err.Error())}, nil
	} else if err != nil && !apierrors.IsAlreadyExists(err) {
		return pool.Launch{}, err
	}
	// The next launch must count this claim. Should the watch be too slow, Describe finds the excess.
	_ = wait.PollUntilContextTimeout(ctx, pollPeriod/10, echoWait, true, func(ctx context.Context) (bool, error) {
		claims, err := p.machines(ctx, name)
		return slices.ContainsFunc(claims, isOurs), err
	})
	return pool.Launch{}, nil
}

// prepare returns either the claim for an order, or its refusal.
func prepare(np *nodePool, claims []*nodeClaim, order pool.Order, need pool.Need) (*nodeClaim, pool.Launch) {
	switch ready := meta.FindStatusCondition(np.Status.Conditions, "Ready"); {
	case np.noLaunch() != "":
		return nil, pool.Launch{Declined: np.noLaunch()}
	case ready == nil || np.Annotations[hashAnnotation] == "":
		return nil, pool.Launch{Declined: "Karpenter has not taken up the NodePool; see whether it is running"}
	case ready.Status != metav1.ConditionTrue:
		return nil, pool.Launch{Declined: words("the NodePool is not Ready", ready.Message)}
	}
	c, refusal := newClaim(np, order, need)
	if c == nil {
		return nil, pool.Launch{Declined: refusal}
	}

	usage := newUsage(np, claims)
	for _, other := range claims {
		usage.add(other)
	}
	if over := usage.exceeded(oneNode(usage.estimate(c.Spec.Resources.Requests))); over != "" {
		return nil, pool.Launch{Declined: "the node would take the pool past its limits (" + over + ")", AtCeiling: true}
	}
	if large := usage.tooLarge(); len(large) > 0 {
		narrowed := append(c.Spec.Requirements, requirement{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpNotIn, Values: large})
		if _, possible := narrowed.pick(corev1.LabelInstanceTypeStable); !possible {
			return nil, pool.Launch{Declined: "each instance type that suits the pods would take the pool past its limits", AtCeiling: true}
		}
		c.Spec.Requirements = narrowed.merged()
	}
	return c, pool.Launch{}
}

// awaitVerdict waits briefly for the cloud's answer. Karpenter deletes a claim for which there is no
// capacity, and the reason would be lost by a later reading. A claim with no answer yet counts as a
// machine, and Describe enforces its deadline.
func (p *Provider) awaitVerdict(ctx context.Context, name, machine string) (pool.Launch, error) {
	deadline := time.Now().Add(p.verdictWait)
	var c *nodeClaim
	err := wait.PollUntilContextCancel(ctx, pollPeriod, true, func(ctx context.Context) (_ bool, err error) {
		c, err = p.claim(ctx, name, machine)
		return !c.live() || c.launched() || time.Now().After(deadline), err
	})
	switch {
	case err != nil:
		return pool.Launch{}, err
	case !c.live():
		return pool.Launch{Declined: p.whyDeleted(ctx, machine)}, nil
	case c.launchError() != "":
		// Deleted here, because a pause would keep the caller from it while all provisioning stalls.
		return pool.Launch{Declined: c.launchError()}, ignoreNotFound(p.remove(ctx, c))
	}
	return pool.Launch{Machine: machine}, nil
}

// whyDeleted looks for the cloud's words in the claim's events. It does without them if it must.
func (p *Provider) whyDeleted(ctx context.Context, machine string) string {
	why := fmt.Sprintf("the NodeClaim %s was deleted before it launched; Karpenter's log has the cause", machine)
	selector := "type=Warning,involvedObject.kind=NodeClaim,involvedObject.name=" + machine
	_ = wait.PollUntilContextTimeout(ctx, pollPeriod, echoWait, true, func(ctx context.Context) (bool, error) {
		list, err := p.events.List(ctx, metav1.ListOptions{FieldSelector: selector})
		if err != nil || len(list.Items) == 0 {
			return false, err
		}
		event, err := decode[corev1.Event](&list.Items[len(list.Items)-1])
		if err == nil {
			why = words(event.Reason, event.Message)
		}
		return true, err
	})
	return why
}
