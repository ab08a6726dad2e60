package referee

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tidegate/tidegate/lab/cloud"
)

func (r *Referee) judgeTermination(ctx context.Context, event cloud.Event) {
	name := r.config.NodeName(event.Instance)
	if event.Repeat || event.Cause == cloud.ByOutsider || r.declared().terminable.match(name) {
		return
	}
	if event.Cause != cloud.ByCaller {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.judgeVictim(event, name)
		return
	}
	if !event.Instance.State.On() {
		return
	}
	found := r.awaitInspection(ctx, name)
	if len(found.objections) > 0 {
		r.mu.Lock()
		r.breach(UnsafeTermination, "%s was terminated while %s", name, strings.Join(found.objections, ", and "))
		r.mu.Unlock()
	}
	r.judgeRemovals(ctx, found.removals...)
}

// inspection is what a node's termination would do.
type inspection struct {
	// objections say why the node must not be terminated now.
	objections []string
	// removals are the pods that would end with it.
	removals []*removal
}

// awaitInspection outlasts the API server. Nothing changes while that is down, so the read is still fresh.
func (r *Referee) awaitInspection(ctx context.Context, name string) (found inspection) {
	_ = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (_ bool, err error) {
		found, err = r.inspect(ctx, name)
		return err == nil, nil
	}) // fails only when the lab closes
	return found
}

// mayEndWithNode reports whether a pod has come to its node in spite of the cordon, and a person
// has agreed to leave it there.
func (r *Referee) mayEndWithNode(ctx context.Context, pod *corev1.Pod) bool {
	r.mu.Lock()
	host, terms := r.nodes[pod.Spec.NodeName], r.terms
	r.mu.Unlock()
	if terms.returnAccepted.matchAny(r.namesOf(pod)) {
		return true
	}
	returned := host != nil && host.held() && pod.CreationTimestamp.After(host.outSince.Add(-terms.limits.Notice))
	return returned && r.signalled(ctx, "approve", "")
}

// inspect reads a node and what is on it afresh.
func (r *Referee) inspect(ctx context.Context, name string) (inspection, error) {
	client := r.config.Client
	fresh, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return inspection{}, nil // it never joined
	} else if err != nil {
		return inspection{}, fmt.Errorf("read node %s: %w", name, err)
	}
	r.mu.Lock()
	behind, terms, i := r.behind(fresh), r.terms, r.instances[name]
	// A caller cannot know of a Node that registers while its call is on the way.
	justJoined := i != nil && !i.began.at.IsZero() && time.Since(i.joined) < terms.limits.Notice
	r.mu.Unlock()
	if behind {
		return inspection{}, fmt.Errorf("the watch has not reached node %s, whose cordon must be judged first", name)
	}

	var objections, mayStay []string
	if !fresh.Spec.Unschedulable && !justJoined {
		objections = append(objections, "it was not cordoned")
	}
	pods, err := client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + name})
	if err != nil {
		return inspection{}, fmt.Errorf("list the pods of node %s: %w", name, err)
	}
	rules, err := r.readDrainRules(ctx)
	if err != nil {
		return inspection{}, err
	}
	var removals []*removal
	for _, pod := range pods.Items {
		v := &removal{pod: &pod, act: "terminated the node under", action: rules.action(&pod)}
		stays, err := r.staysByRule(ctx, v)
		if err = cmp.Or(err, r.weigh(ctx, v)); err != nil {
			return inspection{}, err
		}
		removals = append(removals, v)
		if key := pod.Namespace + "/" + pod.Name; mustMove(&pod) && !stays && !terms.leavable.match(key) && !r.mayEndWithNode(ctx, &pod) {
			objections = append(objections, "it held pod "+key)
			continue
		}
		volumes, err := r.volumesOf(ctx, &pod)
		if err != nil {
			return inspection{}, err
		}
		mayStay = append(mayStay, volumes...)
	}
	attachments, err := client.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
	if err != nil {
		return inspection{}, fmt.Errorf("list volume attachments: %w", err)
	}
	for _, a := range attachments.Items {
		if volume := a.Spec.Source.PersistentVolumeName; a.Spec.NodeName == name && volume != nil && !slices.Contains(mayStay, *volume) {
			objections = append(objections, "volume "+*volume+" was attached")
		}
	}
	return inspection{objections, removals}, nil
}
