package placement_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/decide/placement"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func TestPreemptionUsesUpTheRoomThatItFrees(t *testing.T) {
	b := st.New()
	b.Node("a1", "a")
	b.Pod("app", "a1", st.Requests("cpu=2"))
	placeholder := b.Pod("placeholder", "a1", st.Requests("cpu=2"), priority(-10))
	pods := b.Deployment("web", []string{"", "", ""}, st.Requests("cpu=1"))
	sim := placement.New(b.Cluster)

	first := sim.Place(pods[0], placement.Preference{})
	assert.Equal(t, placement.Preempts, first.Outcome)
	assert.Equal(t, []*corev1.Pod{placeholder}, first.Victims)
	assert.Equal(t, placement.Fits, sim.Place(pods[1], placement.Preference{}).Outcome)
	assert.Equal(t, placement.Nowhere, sim.Place(pods[2], placement.Preference{}).Outcome)
}

func TestPreemptionTakesTheFewestAndLeastImportantPods(t *testing.T) {
	b := st.New()
	b.Node("a1", "a")
	b.Node("b1", "b")
	b.Pod("ordinary", "a1", st.Requests("cpu=4"))
	b.Pod("low", "b1", st.Requests("cpu=2"), priority(-1))
	lowest := b.Pod("lowest", "b1", st.Requests("cpu=2"), priority(-2))
	verdict := placement.New(b.Cluster).Fits(b.Pod("critical", "", st.Requests("cpu=2"), priority(10)))
	assert.Equal(t, "b1", verdict.Node)
	assert.Equal(t, []*corev1.Pod{lowest}, verdict.Victims)
}

func TestAPodPreemptsARivalThatItMustKeepAwayFrom(t *testing.T) {
	b := st.New()
	b.Node("a1", "a")
	b.Pod("bystander", "a1")
	rival := b.Deployment("web", []string{"a1"})
	verdict := placement.New(b.Cluster).Fits(b.Pod("p", "", st.Apart(corev1.LabelHostname, "app=web"), priority(1)))
	assert.Equal(t, placement.Preempts, verdict.Outcome)
	assert.Equal(t, rival, verdict.Victims)
}
