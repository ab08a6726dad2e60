package kubelet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
)

func TestACrashedContainerRestartsAtOnceAndThenBacksOff(t *testing.T) {
	const s = time.Second
	for age, want := range map[time.Duration]crashLoop{
		5 * s:  {sinceStart: 5 * s, next: s},
		7 * s:  {crashes: 1, sinceCrash: s, sinceStart: s, next: 5 * s},
		13 * s: {crashes: 2, backingOff: true, sinceCrash: s, sinceStart: 7 * s, next: 9 * s},
		23 * s: {crashes: 2, sinceCrash: 11 * s, sinceStart: s, next: 5 * s},
		29 * s: {crashes: 3, backingOff: true, sinceCrash: s, sinceStart: 7 * s, next: 19 * s},
	} {
		assert.Equal(t, want, crashLoopAt(age, 6*s), "at %s", age)
	}
}

func TestAPodOnARebootedMachineRunsForItsTimeBeforeItCrashes(t *testing.T) {
	client := fake.NewClientset()
	f, err := New(Config{}, client, informers.NewSharedInformerFactory(client, 0))
	require.NoError(t, err)
	pod, machine := &corev1.Pod{}, Machine{CrashAfter: time.Hour, Reboots: 1}
	f.began[podStep{pod: pod.UID, reboots: machine.Reboots}] = time.Now()

	crashed, err := f.crash(t.Context(), pod, machine)
	require.NoError(t, err)
	assert.False(t, crashed)
}
