package kubelet

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// A kubelet restarts a container at once after its first crash, and then backs off between these bounds.
const minBackOff, maxBackOff = 10 * time.Second, 5 * time.Minute

// crashLoop is the state of a container that crashes whenever it has run for the same time.
type crashLoop struct {
	crashes    int
	backingOff bool
	// sinceCrash is the time since the last crash, and sinceStart that since the start which followed it.
	sinceCrash, sinceStart time.Duration
	// next is the time until the next crash or restart.
	next time.Duration
}

// crashLoopAt returns the state at an age, for a container whose runs last this long.
func crashLoopAt(age, run time.Duration) crashLoop {
	state := crashLoop{sinceStart: age}
	for backOff := time.Duration(0); state.sinceStart >= run; backOff = min(max(2*backOff, minBackOff), maxBackOff) {
		state.crashes++
		state.sinceCrash = state.sinceStart - run
		if state.sinceCrash < backOff {
			state.backingOff, state.next = true, backOff-state.sinceCrash
			return state
		}
		state.sinceStart = state.sinceCrash - backOff
	}
	state.next = run - state.sinceStart
	return state
}

// crash acts out a bad image for a pod that has started, and reports whether the pod has crashed yet.
func (f *Fleet) crash(ctx context.Context, pod *corev1.Pod, machine Machine) (crashed bool, err error) {
	f.mu.Lock()
	age := time.Since(f.began[podStep{pod: pod.UID, reboots: machine.Reboots}])
	f.mu.Unlock()
	state := crashLoopAt(age, machine.CrashAfter)
	f.podQueue.AddAfter(cache.MetaObjectToName(pod), state.next)
	if state.crashes == 0 {
		return false, nil
	}
	restarts, ready := int32(state.crashes), !state.backingOff && state.sinceStart >= f.config.PodReady
	now := metav1.Now()
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}
	if state.backingOff {
		restarts--
		running = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	} else if !ready {
		f.podQueue.AddAfter(cache.MetaObjectToName(pod), f.config.PodReady-state.sinceStart)
	}
	upToDate := func(shown corev1.ContainerStatus) bool {
		return shown.RestartCount == restarts && shown.Ready == ready && (shown.State.Waiting != nil) == state.backingOff
	}
	if slices.ContainsFunc(pod.Status.ContainerStatuses, upToDate) {
		return true, nil
	}

	pod = withStatus(pod, corev1.PodRunning, ready)
	ended := &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 1, FinishedAt: metav1.NewTime(now.Add(-state.sinceCrash))}
	for i := range pod.Status.ContainerStatuses {
		status := &pod.Status.ContainerStatuses[i]
		status.RestartCount, status.State, status.LastTerminationState.Terminated = restarts, running, ended
	}
	if _, err := f.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{}); err != nil {
		return true, fmt.Errorf("report the pod's crash: %w", err)
	}
	return true, nil
}
