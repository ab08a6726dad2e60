package demo

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheDemoClaimsNoDowntimeOnlyIfAPodServedThroughout(t *testing.T) {
	// Each event is a pod's name and its new state. They all come at one instant, so only their order can tell.
	for events, downtime := range map[string]bool{
		"new starting, new ready, old evicted, old gone": false,
		"new starting, old evicted, new ready, old gone": true,
		"old gone, new ready":                            true,
		"old starting, old ready, new ready, old gone":   true,
	} {
		u := &uptime{app: "login", serving: map[string]bool{}}
		for event := range strings.SplitSeq("old ready, "+events, ", ") {
			name, state, _ := strings.Cut(event, " ")
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}
			if state != "starting" {
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			}
			if state == "evicted" {
				pod.DeletionTimestamp = &metav1.Time{}
			}
			u.see(pod, state == "gone", time.Time{})
		}
		var out strings.Builder
		s := &session{Stage: Stage{Out: &out}, ctx: t.Context()}
		s.movedWithNoDowntime(u)
		assert.Equal(t, downtime, s.err != nil, "%s: %v", events, s.err)
		assert.Equal(t, !downtime, strings.Contains(out.String(), "no downtime"), events)
	}
}
