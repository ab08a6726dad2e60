package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	storage "k8s.io/component-helpers/storage/volume"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/cluster/ledgerstore"
	"github.com/tidegate/tidegate/internal/decide/layout"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
	"github.com/tidegate/tidegate/internal/decide/steer"
)

const zoneKey = corev1.LabelTopologyZone

// scene is the admission of db-2, whose turn in zone order is c.
type scene struct {
	cache *snaptest.Builder
	pod   *corev1.Pod
	// claim and volumes are at the API server, and not in the cache.
	claim     *corev1.PersistentVolumeClaim
	volumes   []runtime.Object
	ledger    *ledger.Ledger
	ledgerErr error
}

type step = func(*scene)

func labelled(s *scene)         { s.pod.Labels[layout.OrderLabel] = "true" }
func pinned(zone string) step   { return with(move(2, zone)) }
func terminating(s *scene)      { s.claim.DeletionTimestamp = new(metav1.NewTime(snaptest.Epoch)) }
func immediate(s *scene)        { s.claim.Spec.StorageClassName = new("immediate") }
func failing(err error) step    { return func(s *scene) { s.ledger, s.ledgerErr = nil, err } }
func respread(zone string) step { return fenced(zone, true) }

func podWith(option func(*corev1.Pod)) step { return func(s *scene) { option(s.pod) } }

func fenced(zone string, respread bool) step { return with(evacuation(zone, respread)) }

func with(rollout *ledger.Rollout) step {
	return func(s *scene) { s.ledger.Rollouts = append(s.ledger.Rollouts, rollout) }
}

// move is a rebalance that has committed to moving a member of default/db to a zone.
func move(ordinal int, zone string) *ledger.Rollout {
	return &ledger.Rollout{Spec: spec.Spec{Namespace: "default"}, Resize: ledger.Resize{
		Sets:    []ledger.Set{{StatefulSet: "db"}},
		Leaving: &ledger.Departure{Ordinal: ordinal, Zone: zone, Committed: true},
	}}
}

func evacuation(zone string, respread bool) *ledger.Rollout {
	return &ledger.Rollout{Stage: ledger.Active, Spec: spec.Spec{Respread: respread}, Fence: ledger.Fence{Zone: zone, Raised: snaptest.Epoch}}
}

func bound(label string, values ...string) step {
	return func(s *scene) {
		b := snaptest.New()
		s.claim = b.Claim(s.claim.Name, label, values...)
		s.volumes = []runtime.Object{b.Cluster.Volume(s.claim.Spec.VolumeName)}
	}
}

func newScene(steps []step) *scene {
	s := &scene{cache: snaptest.New(), ledger: ledger.New()}
	for _, zone := range []string{"a", "b", "c"} {
		s.cache.Node(zone+"1", zone)
	}
	for name, mode := range map[string]storagev1.VolumeBindingMode{
		"zonal": storagev1.VolumeBindingWaitForFirstConsumer, "immediate": storagev1.VolumeBindingImmediate,
	} {
		s.cache.Cluster.Put(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, VolumeBindingMode: &mode})
	}
	s.pod = s.cache.StatefulSet("db", []string{"", "", ""}, snaptest.Mounts("data-db-2"),
		snaptest.Spread(zoneKey, func(c *corev1.TopologySpreadConstraint) {
			c.MinDomains, c.NodeAffinityPolicy = new(int32(3)), new(corev1.NodeInclusionPolicyIgnore)
		}))[2].DeepCopy()
	s.claim = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "data-db-2"}}
	s.claim.Spec.StorageClassName = new("zonal")
	for _, step := range steps {
		step(s)
	}
	return s
}

// admit returns the pod as the API server would store it.
func (s *scene) admit(t *testing.T) *corev1.Pod {
	h := &handler{Config{
		Client:    fake.NewSimpleClientset(append(s.volumes, s.claim, s.cache.Cluster.StatefulSet("default", "db"))...),
		Namespace: "tidegate", Logger: zap.NewNop(),
		Read:   func(read func(*snapshot.Cluster)) { read(s.cache.Cluster) },
		Ledger: func(context.Context) (*ledger.Ledger, error) { return s.ledger, s.ledgerErr },
	}}
	raw, err := json.Marshal(s.pod)
	require.NoError(t, err)
	review := admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{
		UID: "7", Operation: admissionv1.Create, Resource: metav1.GroupVersionResource{Version: "v1", Resource: "pods"},
		Namespace: s.pod.Namespace, Name: s.pod.Name, Object: runtime.RawExtension{Raw: raw},
	}}
	body, err := json.Marshal(review)
	require.NoError(t, err)
	reply := httptest.NewRecorder()
	h.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body)))
	require.NoError(t, json.Unmarshal(reply.Body.Bytes(), &review))
	require.True(t, review.Response.Allowed)
	require.EqualValues(t, "7", review.Response.UID)
	if review.Response.Patch != nil {
		changes, err := jsonpatch.DecodePatch(review.Response.Patch)
		require.NoError(t, err)
		raw, err = changes.Apply(raw)
		require.NoError(t, err)
	}
	var stored corev1.Pod
	require.NoError(t, json.Unmarshal(raw, &stored))
	return &stored
}

func TestWhereAPodIsSteered(t *testing.T) {
	type change = func(*corev1.Pod) *corev1.Pod
	unchanged := func(pod *corev1.Pod) *corev1.Pod { return pod }
	to := func(zone string) change { return func(pod *corev1.Pod) *corev1.Pod { return steer.To(pod, zone) } }
	away := func(healthy int, zones ...string) change {
		return func(pod *corev1.Pod) *corev1.Pod { return steer.Away(pod, zones, healthy) }
	}
	for name, c := range map[string]struct {
		steps []step
		want  change
	}{
		"nothing asked":               {nil, unchanged},
		"zone order":                  {[]step{labelled}, to("c")},
		"order, no ledger yet":        {[]step{labelled, failing(ledgerstore.ErrMissing)}, to("c")},
		"order, unreadable ledger":    {[]step{labelled, failing(errors.New("damaged"))}, unchanged},
		"order, own affinity":         {[]step{labelled, podWith(snaptest.NodeAffinity(zoneKey, corev1.NodeSelectorOpNotIn, "a"))}, to("b")},
		"order, own annotations":      {[]step{labelled, podWith(snaptest.Annotations("k=v")), podWith(snaptest.Apart("rack", "app=db"))}, to("c")},
		"order, its zone fenced":      {[]step{labelled, fenced("c", false)}, to("a")},
		"order, bound just now":       {[]step{labelled, bound(zoneKey, "a")}, unchanged},
		"order, its disk's node gone": {[]step{labelled, bound(corev1.LabelHostname, "gone")}, unchanged},
		"order, claim terminating":    {[]step{labelled, bound(zoneKey, "a"), terminating}, to("c")},
		"order, immediate binding":    {[]step{labelled, immediate}, unchanged},
		"order, volume unreadable":    {[]step{labelled, bound(zoneKey, "a"), func(s *scene) { s.volumes = nil }}, unchanged},
		"order, no StatefulSet":       {[]step{labelled, podWith(snaptest.OwnedBy("batch/v1", "Job", "db"))}, unchanged},
		"order, no ordinal":           {[]step{labelled, func(s *scene) { s.pod.Name = "db-x" }}, unchanged},
		"order, its zone shifted": {[]step{labelled, func(s *scene) {
			s.cache.Node("c1", "c", snaptest.Tainted("eks-arc-zonal-shift/impaired-zone", corev1.TaintEffectNoSchedule))
		}}, to("a")},
		"order, volume being made": {[]step{labelled, func(s *scene) {
			s.claim.Annotations = map[string]string{storage.AnnSelectedNode: "a1"}
		}}, unchanged},

		"rebalance":                     {[]step{labelled, pinned("b")}, to("b")},
		"rebalance, claim still there":  {[]step{pinned("b"), bound(zoneKey, "a")}, unchanged},
		"rebalance, claim terminating":  {[]step{pinned("b"), bound(zoneKey, "a"), terminating}, to("b")},
		"rebalance, claim gone":         {[]step{pinned("b"), func(s *scene) { s.claim.Name = "other" }}, to("b")},
		"rebalance, already moved":      {[]step{pinned("b"), bound(zoneKey, "b")}, to("b")},
		"rebalance, into a fenced zone": {[]step{pinned("b"), fenced("b", false)}, unchanged},
		"rebalance, cache trails":       {[]step{pinned("b"), func(s *scene) { s.cache.Claim("data-db-2", zoneKey, "a") }}, to("b")},

		"a fence alone":               {[]step{fenced("c", false)}, unchanged},
		"respread":                    {[]step{respread("c")}, away(2, "c")},
		"respread, two fences":        {[]step{fenced("b", false), respread("c")}, away(1, "b", "c")},
		"respread, restoring":         {[]step{respread("c"), func(s *scene) { s.ledger.Rollouts[0].Restore() }}, unchanged},
		"respread, volume elsewhere":  {[]step{labelled, respread("c"), bound(zoneKey, "a")}, away(2, "c")},
		"respread, volume in fence":   {[]step{respread("c"), bound(zoneKey, "c")}, unchanged},
		"respread, selector in fence": {[]step{respread("c"), podWith(snaptest.NodeSelector(zoneKey + "=c"))}, unchanged},
		"respread, node already set":  {[]step{respread("c"), func(s *scene) { s.pod.Spec.NodeName = "c1" }}, unchanged},
		"respread, a DaemonSet's":     {[]step{respread("c"), podWith(snaptest.OwnedBy("apps/v1", "DaemonSet", "d"))}, unchanged},
		"respread, own namespace":     {[]step{respread("c"), func(s *scene) { s.pod.Namespace = "tidegate" }}, unchanged},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(c.steps)
			want, got := c.want(s.pod), s.admit(t)
			assert.Equal(t, want.Spec, got.Spec)
			assert.Equal(t, want.Annotations, got.Annotations)
		})
	}
}

func TestWhatIsNoReviewIsRefused(t *testing.T) {
	for body, cause := range map[string]string{
		"": "EOF", "{}": "it has no request", "<html>": "invalid character", strings.Repeat(" ", largestReview+1): "too large",
	} {
		reply := httptest.NewRecorder()
		new(handler).ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
		assert.Equal(t, http.StatusBadRequest, reply.Code)
		assert.Contains(t, reply.Body.String(), cause)
	}
}
