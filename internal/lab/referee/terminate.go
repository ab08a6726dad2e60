package referee

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tidegate/tidegate/internal/lab/cloud"
)

func (r *Referee) judgeTermination(ctx context.Context, event cloud.Event) {
	name := r.config.NodeName(event.Instance)
	if event.Repeat || event.Cause == cloud.ByOutsider || r.declared().terminable.match(name) {
		return
	}
	var objections []string
	if event.Cause == cloud.ByCaller && event.Instance.State.On() {
		objections = r.awaitObjections(ctx, name)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case len(objections) > 0:
		r.breach(UnsafeTermination, "%s was terminated while %s", name, strings.Join(objections, ", and "))
	case event.Cause == cloud.ByScaleIn:
		r.breach(CloudChoseVictim, "group %s terminated %s because its desired capacity was lowered", event.Instance.Group, name)
	case event.Cause == cloud.ByRebalance && r.rolloutUnderWay():
		r.breach(CloudChoseVictim, "AZRebalance of group %s terminated %s during a rollout", event.Instance.Group, name)
	}
}

func (r *Referee) rolloutUnderWay() bool {
	for _, n := range r.nodes {
		if len(marks(n.Node)) > 0 {
			return true
		}
	}
	return false
}

// awaitObjections outlasts the API server. Nothing changes while that is down, so the read is still fresh.
func (r *Referee) awaitObjections(ctx context.Context, name string) (objections []string) {
	_ = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (_ bool, err error) {
		objections, err = r.objections(ctx, name)
		return err == nil, nil
	}) // fails only when the lab closes
	return objections
}

// objections reads afresh why a node must not be terminated now.
func (r *Referee) objections(ctx context.Context, name string) ([]string, error) {
	client := r.config.Client
	fresh, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil // it never joined
	} else if err != nil {
		return nil, fmt.Errorf("read node %s: %w", name, err)
	}
	r.mu.Lock()
	behind, terms, i := r.behind(fresh), r.terms, r.instances[name]
	// A caller cannot know of a Node that registers while its call is on the way.
	justJoined := i != nil && !i.began.at.IsZero() && time.Since(i.joined) < terms.limits.Notice
	r.mu.Unlock()
	if behind {
		return nil, fmt.Errorf("the watch has not reached node %s, whose cordon must be judged first", name)
	}

	var objections, mayStay []string
	if !fresh.Spec.Unschedulable && !justJoined {
		objections = append(objections, "it was not cordoned")
	}
	pods, err := client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + name})
	if err != nil {
		return nil, fmt.Errorf("list the pods of node %s: %w", name, err)
	}
	for _, pod := range pods.Items {
		if key := pod.Namespace + "/" + pod.Name; mustMove(&pod) && !terms.leavable.match(key) {
			objections = append(objections, "it held pod "+key)
			continue
		}
		volumes, err := r.volumesOf(ctx, &pod)
		if err != nil {
			return nil, err
		}
		mayStay = append(mayStay, volumes...)
	}
	attachments, err := client.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list volume attachments: %w", err)
	}
	for _, a := range attachments.Items {
		if volume := a.Spec.Source.PersistentVolumeName; a.Spec.NodeName == name && volume != nil && !slices.Contains(mayStay, *volume) {
			objections = append(objections, "volume "+*volume+" was attached")
		}
	}
	return objections, nil
}
