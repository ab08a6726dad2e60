package karpenter

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
)

var order = pool.Order{Token: "tidegate-1", Zone: "a"}

// testPod returns a pod that asks for some CPU, with more of its spec as YAML without braces.
func testPod(t *testing.T, cpu, spec string) *corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	require.NoError(t, yaml.Unmarshal([]byte(`{metadata: {namespace: db, name: pg}, spec: {containers: [{resources: {requests: {cpu: `+cpu+`}}}], `+spec+`}}`), &pod))
	return &pod
}

func affinity(terms string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}"
}

const template = `template: {metadata: {labels: {tier: data}}, spec: {requirements: [
  {key: kubernetes.io/arch, operator: In, values: [amd64, arm64], minValues: 2},
  {key: karpenter.k8s.aws/instance-cpu, operator: Lte, values: ["16"]},
  {key: team, operator: In, values: [search, ads]}]}}`

func TestAClaimIsThePoolsTemplateInOneZone(t *testing.T) {
	np := testPool(t, `template: {metadata: {labels: {tier: data}, annotations: {note: kept}}, spec: {expireAfter: 24h, terminationGracePeriod: 1h,
  startupTaints: [{key: boot, effect: NoSchedule}], requirements: [{key: topology.kubernetes.io/zone, operator: In, values: [a, b]}]}}`)
	c, _ := newClaim(np, order, pool.Need{Pods: []*corev1.Pod{testPod(t, "1", ""), testPod(t, "500m", "")}, DaemonPods: []*corev1.Pod{testPod(t, "100m", "")}})

	assert.Equal(t, "tidegate-1", c.Name)
	assert.Equal(t, map[string]string{"tier": "data", poolLabel: "web", "karpenter.k8s.aws/ec2nodeclass": "default"}, c.Labels)
	assert.Subset(t, c.Annotations, map[string]string{"note": "kept", hashAnnotation: "42", hashVersionAnnotation: "v3", mark.DoNotDisrupt: "true"})
	assert.Equal(t, np.UID, c.OwnerReferences[0].UID)
	assert.Equal(t, requirements{in(corev1.LabelTopologyZone, "a")}, c.Spec.Requirements.on(corev1.LabelTopologyZone))
	assert.Equal(t, []string{"24h", "1h", "boot"}, []string{c.Spec.ExpireAfter, c.Spec.TerminationGracePeriod, c.Spec.StartupTaints[0].Key})
	assert.Equal(t, []string{"1600m", "3"}, []string{c.Spec.Resources.Requests.Cpu().String(), c.Spec.Resources.Requests.Pods().String()})
}

func TestTheTemplatesOwnDoNotDisruptOutlivesTheShield(t *testing.T) {
	np := testPool(t, `template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}}}`)
	c, _ := newClaim(np, order, pool.Need{Replacement: mark.Replacement{Rollout: "r"}})
	mark.Adopt(&corev1.Node{ObjectMeta: c.ObjectMeta}, "r")
	assert.Equal(t, map[string]string{mark.DoNotDisrupt: "true", hashAnnotation: "42", hashVersionAnnotation: "v3"}, c.Annotations)
}

func TestAClaimTakesOnWhatItsPodsRequire(t *testing.T) {
	for spec, want := range map[string]requirement{
		``: {Key: corev1.LabelArchStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"amd64", "arm64"}, MinValues: 2},
		`nodeSelector: {beta.kubernetes.io/arch: arm64}`:          {Key: corev1.LabelArchStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"arm64"}, MinValues: 1},
		`nodeSelector: {karpenter.k8s.aws/instance-cpu: "16"}`:    in("karpenter.k8s.aws/instance-cpu", "16"),
		`nodeSelector: {karpenter.sh/capacity-type: on-demand}`:   in(capacityTypeLabel, "on-demand"),
		`nodeSelector: {team: ads, karpenter.sh/registered: "1"}`: in("team", "ads"),
		affinity(`{matchExpressions: [{key: tier, operator: In, values: [web]}]}, {matchExpressions: [{key: team, operator: NotIn, values: [search]}]}`): in("team", "ads"),
	} {
		c, refusal := newClaim(testPool(t, template), order, pool.Need{Pods: []*corev1.Pod{testPod(t, "1", spec)}})
		require.Empty(t, refusal, spec)
		assert.Equal(t, requirements{want}, c.Spec.Requirements.on(want.Key), spec)
		assert.Equal(t, c.Spec.Requirements.on("team")[0].Values[0], c.Labels["team"], spec)
		assert.NotContains(t, c.Labels, corev1.LabelArchStable, "the cloud chooses it")
		assert.NotContains(t, c.Spec.Requirements.keys(), "karpenter.sh/registered")
	}
}

func TestEveryCustomRequirementGetsALabelThatMeetsIt(t *testing.T) {
	for operator, want := range map[string]string{
		`Exists`: "any", `Gt, values: ["3"]`: "4", `Gte, values: ["3"]`: "3", `Lt, values: ["3"]`: "2", `NotIn, values: [x]`: "", `DoesNotExist`: "",
	} {
		c, _ := newClaim(testPool(t, `template: {spec: {requirements: [{key: rank, operator: `+operator+`}]}}`), order, pool.Need{})
		assert.Equal(t, want, c.Labels["rank"], operator)
	}
}

func TestNoClaimIsMadeForAPodThatCouldNotRunOnIt(t *testing.T) {
	const prefix = "the node would not suit the pod db/pg, which "
	for spec, want := range map[string]string{
		`nodeSelector: {tier: web}`:                            "requires tier In web",
		`nodeSelector: {dropped: "yes"}`:                       "requires dropped In yes",
		`nodeSelector: {karpenter.sh/nodepool: other}`:         "requires karpenter.sh/nodepool In other",
		`nodeSelector: {karpenter.k8s.aws/instance-cpu: "32"}`: "requires karpenter.k8s.aws/instance-cpu In 32",
	} {
		_, refusal := newClaim(testPool(t, template), order, pool.Need{Pods: []*corev1.Pod{testPod(t, "1", ""), testPod(t, "1", spec)}})
		assert.Equal(t, prefix+want, refusal)
	}
	tainted := testPool(t, `template: {spec: {taints: [{key: gpu, effect: NoSchedule}]}}`)
	_, refusal := newClaim(tainted, order, pool.Need{Pods: []*corev1.Pod{testPod(t, "1", "")}})
	assert.Equal(t, prefix+"does not tolerate the taint gpu:NoSchedule", refusal)
}

func TestAPodOfAnotherZoneIsLeftForAnotherClaim(t *testing.T) {
	elsewhere := testPod(t, "2", "nodeSelector: {topology.kubernetes.io/zone: b}")
	c, _ := newClaim(testPool(t, ""), order, pool.Need{Pods: []*corev1.Pod{elsewhere, testPod(t, "1", "")}})
	assert.Equal(t, "1", c.Spec.Resources.Requests.Cpu().String())

	c, _ = newClaim(testPool(t, ""), order, pool.Need{Pods: []*corev1.Pod{elsewhere}})
	assert.Nil(t, c)
}

func TestALaunchStaysWithinTheLimits(t *testing.T) {
	np, claims := testPool(t, "limits: {cpu: 15}"), []*nodeClaim{running("small", "a", "2"), running("large", "a", "8")}
	c, _ := prepare(np, claims, order, pool.Need{Pods: []*corev1.Pod{testPod(t, "1", "")}})
	assert.Equal(t, requirements{{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpNotIn, Values: []string{"m8"}}},
		c.Spec.Requirements.on(corev1.LabelInstanceTypeStable))

	for _, pod := range []*corev1.Pod{testPod(t, "3", ""), testPod(t, "1", "nodeSelector: {node.kubernetes.io/instance-type: m8}")} {
		c, refusal := prepare(np, claims, order, pool.Need{Pods: []*corev1.Pod{pod}})
		assert.Nil(t, c)
		assert.True(t, refusal.AtCeiling, refusal.Declined)
	}
}

func TestADeletedClaimCountsTowardsTheLimitsOnlyIfItHasLaunched(t *testing.T) {
	np, need := testPool(t, "limits: {cpu: 8}"), pool.Need{Pods: []*corev1.Pod{testPod(t, "3", "")}}
	deleted := running("deleted", "a", "4")
	deleted.DeletionTimestamp = new(metav1.Now())
	claims := []*nodeClaim{running("old", "a", "4"), deleted}

	_, refusal := prepare(np, claims, order, need)
	assert.True(t, refusal.AtCeiling, "its machine still runs")

	deleted.Status.ProviderID = ""
	_, refusal = prepare(np, claims, order, need)
	assert.Empty(t, refusal.Declined, "another zone can be tried at once")
	assert.Equal(t, 1, describe(np, claims, time.Now()).Ceiling.Room)
}

func TestAPoolThatIsNotReadyDeclines(t *testing.T) {
	np := testPool(t, "")
	np.Status.Conditions[0].Status, np.Status.Conditions[0].Message = "False", "NodeClassReady=False"
	_, refusal := prepare(np, nil, order, pool.Need{})
	assert.Equal(t, pool.Launch{Declined: "the NodePool is not Ready: NodeClassReady=False"}, refusal)
}
