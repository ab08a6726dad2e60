package node

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestARefusalCountsOnlyUntilAPodIsCreated(t *testing.T) {
	event := func(reason, message string, second int64) corev1.Event {
		return corev1.Event{Reason: reason, Message: message, LastTimestamp: metav1.Unix(second, 0)}
	}
	events := []corev1.Event{event("FailedCreate", "quota", 3), event("SuccessfulCreate", "db-0", 2), event("FailedCreate", "older", 1)}
	assert.Equal(t, "quota", lastRefusal(events))
	assert.Empty(t, lastRefusal(append(events, event("SuccessfulCreate", "db-0", 4))))
	assert.Empty(t, lastRefusal(nil))
}
