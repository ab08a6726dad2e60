package referee_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/referee"
	"github.com/tidegate/tidegate/lab/workload"
)

func TestAKeptNodeIsNotDisruptedUnlessItStillRunsAPod(t *testing.T) {
	a := newActor(t, labtest.Options{})
	a.DeployOn(a.nodes[1], workload.Deployment("web", 1))
	a.Referee.Limit(referee.Limits{MaxDisrupted: 1, Notice: time.Nanosecond})
	keep := func(n *corev1.Node) {
		metav1.SetMetaDataAnnotation(&n.ObjectMeta, "tidegate.dev/hold", `{"kept": true}`)
	}

	a.cordon(a.nodes[0])
	a.edit(a.nodes[0], keep)
	a.cordon(a.nodes[1])
	a.lawful()

	a.edit(a.nodes[1], keep)
	a.cordon(a.nodes[2])
	a.broke(referee.MaxDisrupted)
}
