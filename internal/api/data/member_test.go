package data_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/data"
)

var member = data.Member{Namespace: "search", Pod: "data-1", IP: "192.0.2.1"}

func TestFindKnowsANodeAmongItsLookalikes(t *testing.T) {
	lookalikes := []data.Node{
		{ID: "longer ordinal", Name: "data-10.headless.search", IP: "192.0.2.10"},
		{ID: "longer set", Name: "old-data-1.headless.search"},
		{ID: "other ingress", Name: "staging-data-1.example.com"},
		{ID: "name further in", Name: "x.data-1.search"},
	}
	node, err := member.Find(lookalikes)
	require.NoError(t, err)
	assert.Zero(t, node)

	for _, want := range []data.Node{
		{ID: "pod name", Name: "data-1"},
		{ID: "upper case", Name: "Data-1"},
		{ID: "headless service", Name: "data-1.c-solrcloud-headless.search"},
		{ID: "cluster domain", Name: "data-1.headless.search.svc.cluster.local"},
		{ID: "service for each pod", Name: "data-1.search"},
		{ID: "ingress", Name: "search-data-1.example.com"},
		{ID: "no namespace", Name: "data-1.headless"},
		{ID: "address", Name: "anything", IP: "192.0.2.1"},
	} {
		node, err := member.Find(append(lookalikes, want))
		require.NoError(t, err)
		assert.Equal(t, want, node)
	}
}

func TestFindPrefersTheNamespaceAndNeverGuesses(t *testing.T) {
	nodes := []data.Node{{ID: "a", Name: "data-1.headless.other"}, {ID: "b", Name: "data-1.headless.search"}, {ID: "c", IP: "192.0.2.1"}}
	node, err := member.Find(nodes)
	require.NoError(t, err)
	assert.Equal(t, "b", node.ID)

	_, err = member.Find(append(nodes, data.Node{ID: "d", Name: "data-1.search"}))
	require.ErrorIs(t, err, data.ErrMisconfigured)
	assert.EqualError(t, err, "misconfigured: 2 of its nodes could be pod data-1")
}

func TestMemberOfReadsThePod(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "search", Name: "data-1"}, Status: corev1.PodStatus{PodIP: "192.0.2.1"}}
	assert.Equal(t, member, data.MemberOf(pod))
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	assert.True(t, data.MemberOf(pod).Ready)
}

func TestANamesakeIsNeitherTheMemberNorProofThatItIsDown(t *testing.T) {
	ours := data.Member{Namespace: "search", Pod: "data-1", IP: "192.0.2.1", Subdomain: "headless"}
	stays := data.Member{Namespace: "search", Pod: "data-0"}
	for node, same := range map[data.Node]bool{
		{Name: "data-1", IP: "192.0.2.1"}:                    true,
		{Name: "data-1", IP: "::ffff:192.0.2.1"}:             true,
		{Name: "data-1", IP: "2001:db8::1"}:                  true,
		{Name: "data-1.headless.search"}:                     true,
		{Name: "data-1.headless.example.com"}:                true,
		{Name: "data-1.headless.search.svc.cluster.local"}:   true,
		{Name: "data-1", IP: "192.0.2.2"}:                    false,
		{Name: "data-1.headless.search", IP: "192.0.2.2"}:    false,
		{Name: "search-data-1.example.com", IP: "192.0.2.2"}: false,
		{Name: "data-1.headless.staging"}:                    false,
		{Name: "data-1.staging.svc.cluster.local"}:           false,
	} {
		node.ID = "it"
		nodes := []data.Node{node, {ID: "stays", Name: "data-0"}}
		found, err := ours.Find(nodes)
		require.NoError(t, err)
		assert.Equal(t, same, found == node, "%+v", node)
		assert.Equal(t, same, data.Move{Member: ours, Survivors: []data.Member{stays}}.Doubt(nodes) == "", "%+v", node)
	}
}

func TestTheOthersSpeakForAMemberThatHasNoAddress(t *testing.T) {
	move := data.Move{Member: data.Member{Namespace: "search", Pod: "data-2"}, Survivors: []data.Member{member}}
	assert.Empty(t, move.Doubt([]data.Node{{ID: "a", Name: "data-2"}, {ID: "b", Name: "data-1", IP: member.IP}}))
	assert.Equal(t, "the node that is named after pod data-1 has another address or namespace, so the service may be another cluster",
		move.Doubt([]data.Node{{ID: "a", Name: "data-2"}, {ID: "b", Name: "data-1", IP: "192.0.2.2"}}))
}
