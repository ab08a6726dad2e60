package test_test

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/drain"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

func TestAPrimaryIsLeftToItsOperatorOnceItHasAPeer(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	pdb := workload.MinAvailable("pg", "1")
	pdb.Spec.Selector.MatchLabels["role"] = "primary"
	c.DeployOn(old[0], workload.StatefulSet("pg", 1, workload.Parallel(), workload.SpreadNodes(), workload.Label("cnpg.io/cluster", "pg")))
	c.Kubectl("label", "pod", "pg-0", "role=primary").OK()
	c.Deploy(pdb)
	r := c.replace("select: All\nnodes: [%s]", old[0])

	assert.Contains(t, r.paused(status.PDBBlocked).Message, "can never allow")
	c.requireCounts(0, 0)

	c.Kubectl("scale", "statefulset", "pg", "--replicas=2").OK()
	// The test is the operator: it switches over once the primary's node is cordoned.
	c.WaitNode(old[0], cordoned)
	c.outlast()
	assert.Zero(t, c.Report().Evictions)
	c.Kubectl("label", "pod", "pg-0", "role-").OK()
	c.Kubectl("label", "pod", "pg-1", "role=primary").OK()

	r.ends(status.Completed)
	assert.Equal(t, 1, c.Report().Evictions)
	c.RequireClean()
}

// denyEvictions installs a validating webhook that denies every eviction as Strimzi's drain cleaner
// does, and returns its count of the real ones.
func (c *cluster) denyEvictions(words string, probe *corev1.Pod) *atomic.Int32 {
	c.t.Helper()
	var denied atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if assert.NoError(c.t, json.NewDecoder(r.Body).Decode(&review)) {
			denied.Add(1)
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Code: http.StatusInternalServerError, Message: words}}
			assert.NoError(c.t, json.NewEncoder(w).Encode(review))
		}
	}))
	c.t.Cleanup(server.Close)
	_, err := c.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(c.Context(), &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "drain-cleaner"},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "drain-cleaner.lab.tidegate.dev", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/eviction"}},
			}},
		}},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	c.Eventually(func(t *assert.CollectT) {
		assert.ErrorContains(t, drain.Evict(c.Context(), c.Kube, probe, true), words)
	})
	denied.Store(0)
	return &denied
}

func TestADeniedEvictionEndsWhenTheOperatorRestartsThePod(t *testing.T) {
	const words = "the operator will roll this broker"
	c := newCluster(t, labtest.Options{Nodes: 2})
	node := c.NodeNames()[0]
	c.DeployOn(node, workload.StatefulSet("kafka", 1), workload.MaxUnavailable("kafka", "0"))
	c.setPolicy(`drain: {handover: ["app=kafka"]}`)
	denied := c.denyEvictions(words, &c.Pods("kafka")[0])
	r := c.replace("select: All\nnodes: [%s]\npauseAfter: 1s", node)

	p := r.paused(status.EvictionDenied)
	assert.Contains(t, p.Message, words)
	assert.Equal(t, []string{"pod/default/kafka-0"}, p.Objects)

	c.Kubectl("delete", "pod", "--wait=false", "kafka-0").OK()
	c.WaitPods("kafka", 1, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node && kubelet.PodReady(pod) })
	successor, asked := c.Pods("kafka")[0].UID, denied.Load()
	r.ends(status.Completed)
	assert.Equal(t, successor, c.Pods("kafka")[0].UID)
	assert.Equal(t, asked, denied.Load(), "nobody tried to evict the successor")
	c.RequireClean()
}

// losesEvictionReplies lets an eviction reach the API server, and drops the answer.
type losesEvictionReplies struct{ http.RoundTripper }

func (l losesEvictionReplies) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.RoundTripper.RoundTrip(request)
	if err == nil && strings.HasSuffix(request.URL.Path, "/eviction") {
		return nil, errors.Join(errors.New("the reply was lost"), response.Body.Close())
	}
	return response, err
}

func TestRepeatingAnEvictionWhoseReplyWasLostSparesTheSuccessorAndItsPDB(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, labtest.Options{Nodes: 2})
	pdb := workload.MaxUnavailable("db", "1")
	l.Deploy(workload.StatefulSet("db", 2), pdb)
	first := []*corev1.Pod{&l.Pods("db")[0]}
	config := l.RESTConfig()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return losesEvictionReplies{next} })
	evictor := drain.New(kubernetes.NewForConfigOrDie(config))

	require.ErrorContains(t, evictor.Evict(l.Context(), first), "the reply was lost")
	l.WaitPods("db", 2, func(pod *corev1.Pod) bool { return pod.UID != first[0].UID && kubelet.PodReady(pod) })
	l.WaitReady(pdb)
	require.NoError(t, evictor.Evict(l.Context(), first))

	assert.True(t, evictor.Evicted()[first[0].UID])
	assert.Equal(t, 1, l.Report().Evictions)
	assert.Equal(t, "1", l.Kubectl("get", "pdb", "db", "-o", "jsonpath={.status.disruptionsAllowed}").OK())
}
