package eviction_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func TestZalandosPrimaryIsMovableOnceItHasAReadyReplicaOnAnOpenNode(t *testing.T) {
	b := snaptest.New()
	b.Node("n0", "a")
	other := b.Node("n1", "a")
	spilo := snaptest.Labels("application=spilo")
	pods := b.StatefulSet("pg", []string{"n0", "n1"}, spilo)
	primary := snaptest.Edit(b, pods[0], snaptest.Labels("spilo-role=master"))
	lone := b.StatefulSet("lone", []string{"n0"}, spilo, snaptest.Labels("spilo-role=master"))[0]
	b.PDB("pg", "app=pg,spilo-role=master", snaptest.MinAvailable("1"))
	b.PDB("lone", "app=lone", snaptest.MinAvailable("1"))
	r := rules(b)
	assert.Nil(t, r.Obstacle("n0", primary))
	assert.False(t, r.Handover(pods[1]))
	assert.Equal(t, status.PDBBlocked, reason(r.Obstacle("n0", lone)), "another cluster's replica is no peer")

	snaptest.Edit(b, other, snaptest.Cordoned)
	wait := r.Obstacle("n0", primary)
	require.NotNil(t, wait)
	assert.True(t, wait.Wait)
}

func TestLonghornsPodsDoNotHoldTheirNodeUp(t *testing.T) {
	b := snaptest.New()
	b.Node("n0", "a")
	r := rules(b)
	r.Rollout.Fence = ledger.Fence{Zone: "a"}
	for component, staysInEvacuation := range map[string]bool{"instance-manager": true, "share-manager": false, "backing-image-manager": true} {
		pod := b.Pod(component, "n0", snaptest.Labels("longhorn.io/component="+component), snaptest.RunsOnce, snaptest.OwnedBy("longhorn.io/v1beta2", "Manager", component))
		if component == "instance-manager" {
			b.PDB(component, "longhorn.io/component="+component, snaptest.MinAvailable("1"))
		}
		assert.Nil(t, r.Obstacle("n0", pod), component)
		assert.Equal(t, staysInEvacuation, r.ReasonToStay(pod) != "", component)
	}
}

func TestAPDBOnAnOperatorsPodSuggestsHandover(t *testing.T) {
	b := snaptest.New()
	b.Node("n0", "a")
	b.Pod("direct-0", "n0", snaptest.Labels("app=direct"), snaptest.OwnedBy("example.com/v1", "Database", "direct"))
	b.StatefulSet("plain", []string{"n0"})
	b.StatefulSet("managed", []string{"n0"})
	snaptest.Edit(b, b.Cluster.StatefulSet("default", "managed"), func(set *appsv1.StatefulSet) {
		set.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Database", Name: "managed", Controller: new(true)}}
	})
	for app, suggested := range map[string]bool{"direct": true, "managed": true, "plain": false} {
		b.PDB(app, "app="+app, snaptest.MinAvailable("1"))
		blocker := rules(b).Obstacle("n0", b.Cluster.Pod("default", app+"-0"))
		require.Equal(t, status.PDBBlocked, reason(blocker))
		assert.Equal(t, suggested, strings.Contains(fmt.Sprint(blocker.Remedies), "drain.handover"), app)
	}
}
