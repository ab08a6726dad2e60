// Package deploy_test checks the chart and the other files that install tidegate.
package deploy_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/lab/proc"
)

const chart = "helm/tidegate"

// tool prepares one of the programs of make tools, away from the user's settings.
func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	tools, err := proc.FindTools(".")
	require.NoError(t, err)
	command := exec.CommandContext(t.Context(), filepath.Join(tools, name), args...)
	command.Env = []string{"HOME=" + t.TempDir()}
	return command
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

// template renders the chart with the values that it requires, and then these.
func template(t *testing.T, namespace, values string) (string, error) {
	t.Helper()
	required := filepath.Join(t.TempDir(), "required.yaml")
	require.NoError(t, os.WriteFile(required, []byte("{image: {repository: tidegate, tag: v1}, temporal: {address: 'temporal:7233'}}"), 0o600))
	helm := tool(t, "helm", "template", "tidegate", chart, "--namespace", namespace, "--values", required, "--values", "-")
	helm.Stdin = strings.NewReader(values)
	output, err := helm.CombinedOutput()
	return string(output), err
}

// manifest holds objects as JSON, by KIND/NAME.
type manifest map[string]string

func render(t *testing.T, values string) manifest {
	t.Helper()
	output, err := template(t, "tidegate", values)
	require.NoError(t, err, output)
	return parse(t, output)
}

func parse(t *testing.T, text string) manifest {
	t.Helper()
	objects := manifest{}
	for documents := kubeyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		document, err = yaml.YAMLToJSONStrict(document)
		require.NoError(t, err)
		var object metav1.PartialObjectMetadata
		require.NoError(t, json.Unmarshal(document, &object))
		if object.Kind != "" {
			objects[object.Kind+"/"+object.Name] = string(document)
		}
	}
}

func decode[T any](t *testing.T, m manifest, name string) (object T) {
	t.Helper()
	require.Contains(t, m, name)
	require.NoError(t, yaml.UnmarshalStrict([]byte(m[name]), &object))
	return object
}

func podOf(t *testing.T, values string) corev1.PodSpec {
	t.Helper()
	return decode[appsv1.Deployment](t, render(t, values), "Deployment/tidegate").Spec.Template.Spec
}

func TestThePlainManifestsAreTheCharts(t *testing.T) {
	want, got := render(t, "webhook: {enabled: true}"), parse(t, read(t, "rbac.yaml")+"---\n"+read(t, "webhook.yaml"))
	delete(want, "Deployment/tidegate")
	delete(want, "PodDisruptionBudget/tidegate")
	delete(got, "Namespace/tidegate")
	assert.Equal(t, want, got, "edit the chart's templates, and run make manifests")
}

func TestTheChartAddsNothingOptionalByDefault(t *testing.T) {
	var names []string
	for name := range render(t, "") {
		names = append(names, strings.TrimSuffix(name, "/tidegate"))
	}
	assert.ElementsMatch(t, []string{
		"ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding",
		"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "Deployment", "PodDisruptionBudget",
	}, names)
}

func TestAClusterTooOldForTheAdmissionPolicyGetsNoRights(t *testing.T) {
	output, err := tool(t, "helm", "template", "tidegate", chart, "--kube-version=1.29.9").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "requires kubeVersion: >=1.30")
}

func TestTheWebhooksRightsComeOnlyWithIt(t *testing.T) {
	objects := render(t, "")
	for _, rule := range slices.Concat(decode[rbacv1.Role](t, objects, "Role/tidegate").Rules, decode[rbacv1.ClusterRole](t, objects, "ClusterRole/tidegate").Rules) {
		switch rule.Resources[0] {
		case "secrets":
			assert.Equal(t, []string{"get"}, rule.Verbs, rule.Resources)
		case "mutatingwebhookconfigurations":
			assert.Equal(t, []string{"get", "list", "watch"}, rule.Verbs, rule.Resources)
		}
	}
}

func TestANewRoleMakesNewPods(t *testing.T) {
	with := func(role string) corev1.PodTemplateSpec {
		return decode[appsv1.Deployment](t, render(t, `aws: {roleArn: "arn:aws:iam::111122223333:role/`+role+`"}`), "Deployment/tidegate").Spec.Template
	}
	assert.Equal(t, with("old"), with("old"))
	assert.NotEqual(t, with("old"), with("new"))
}

func TestTheChartStaysInItsReleasesNamespace(t *testing.T) {
	// YAML would take this name for a number.
	output, err := template(t, "2024", "{webhook: {enabled: true}, policy: {allowForce: true}}")
	require.NoError(t, err, output)
	objects := parse(t, output)
	for name, object := range objects {
		for _, stray := range []string{`"namespace":"tidegate"`, `metadata.name":"tidegate"`, `"values":["tidegate"]`, `serviceaccount:tidegate:`, `[2024`, `":2024`} {
			assert.NotContains(t, object, stray, name)
		}
	}
	assert.Contains(t, objects["Deployment/tidegate"], `{"name":"TIDEGATE_NAMESPACE","value":"2024"}`)
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for values, message := range map[string]string{
		`image: {repository: ""}`:                   "set image.repository: no image is published, so push one to your registry with make image",
		`image: {tag: ""}`:                          "set image.tag or image.digest",
		`image: {tag: 1.10}`:                        "/image/tag",
		`temporal: {address: ""}`:                   "set temporal.address",
		`temporal: {tls: {clientSecrets: a}}`:       "clientSecrets",
		`replicaCount: 3`:                           "replicaCount",
		`logLevel: verbose`:                         "/logLevel",
		`aws: {roleArn: tidegate}`:                  "/aws/roleArn",
		`aws: {clusterArn: prod}`:                   "/aws/clusterArn",
		`resources: {limits: {memory: 512m}}`:       `resources.limits.memory is "512m"`,
		`extraEnv: [{value: nameless}]`:             "/extraEnv/0",
		`monitoring: {podMonitor: {enabled: "no"}}`: "/monitoring/podMonitor/enabled",
	} {
		output, err := template(t, "tidegate", values)
		assert.Error(t, err, values)
		assert.Contains(t, output, message, values)
	}
}

func TestGoIsToldOfTheMemoryLimit(t *testing.T) {
	for values, want := range map[string][]string{
		``:                                     {"921MiB"},
		`resources: {limits: {memory: 1.5Gi}}`: {"1382MiB"},
		`resources: {limits: {memory: 500M}}`:  {"429MiB"},
		`resources: {limits: {memory: 2147483648}}`:     {"1843MiB"},
		`resources: {limits: null}`:                     nil,
		`resources: null`:                               nil,
		`extraEnv: [{name: GOMEMLIMIT, value: 700MiB}]`: {"700MiB"},
	} {
		var got []string
		for _, variable := range podOf(t, values).Containers[0].Env {
			if variable.Name == "GOMEMLIMIT" {
				got = append(got, variable.Value)
			}
		}
		assert.Equal(t, want, got, values)
	}
}

func TestValuesReachThePodAndItsAccount(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	objects := render(t, `
image: {digest: "`+digest+`"}
imagePullSecrets: [{name: pull}]
aws: {region: eu-west-1, roleArn: "arn:aws:iam::111122223333:role/tidegate"}
serviceAccountAnnotations: {team: platform}
podLabels: {team: platform, app.kubernetes.io/name: other}
podAnnotations: {note: "1"}
nodeSelector: {pool: system}
tolerations: [{key: system, operator: Exists}]
priorityClassName: high
temporal: {tls: {caSecret: ca}}
extraVolumes: [{name: tmp, emptyDir: {}}]
extraVolumeMounts: [{name: tmp, mountPath: /tmp}]
`)
	assert.Equal(t, map[string]string{"team": "platform", "eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/tidegate"},
		decode[corev1.ServiceAccount](t, objects, "ServiceAccount/tidegate").Annotations)
	pod := decode[appsv1.Deployment](t, objects, "Deployment/tidegate").Spec.Template
	assert.Equal(t, map[string]string{"team": "platform", "app.kubernetes.io/name": "tidegate"}, pod.Labels, "the selector's label stays")
	assert.Equal(t, "1", pod.Annotations["note"])
	assert.Equal(t, map[string]string{"pool": "system"}, pod.Spec.NodeSelector)
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "pull"}}, pod.Spec.ImagePullSecrets)
	assert.Equal(t, "high", pod.Spec.PriorityClassName)
	assert.Len(t, pod.Spec.Tolerations, 1)
	assert.Len(t, pod.Spec.Volumes, 2)
	worker := pod.Spec.Containers[0]
	assert.Len(t, worker.VolumeMounts, 2)
	assert.Equal(t, "tidegate@"+digest, worker.Image)
	assert.Contains(t, worker.Env, corev1.EnvVar{Name: "AWS_REGION", Value: "eu-west-1"})
}

func TestAPolicyMeansTheSameAfterPassingThroughTheChart(t *testing.T) {
	example := read(t, "../examples/policy.yaml")
	want, err := policy.Parse([]byte(example))
	require.NoError(t, err)
	objects := render(t, "policy:\n  "+strings.ReplaceAll(example, "\n", "\n  "))
	got, err := policy.Parse([]byte(decode[corev1.ConfigMap](t, objects, "ConfigMap/tidegate-policy").Data["policy.yaml"]))
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

// schema is as much of a JSON schema as names the values.
type schema struct {
	Ref         string `json:"$ref"`
	Properties  map[string]schema
	Definitions map[string]schema
}

func (s schema) leaves(prefix string, definitions map[string]schema) (names []string) {
	if s.Ref != "" {
		s = definitions[filepath.Base(s.Ref)]
	}
	if s.Properties == nil {
		return []string{strings.TrimSuffix(prefix, ".")}
	}
	for name, property := range s.Properties {
		names = append(names, property.leaves(prefix+name+".", definitions)...)
	}
	return names
}

func TestEveryValueIsDocumented(t *testing.T) {
	var values schema
	require.NoError(t, json.Unmarshal([]byte(read(t, chart+"/values.schema.json")), &values))
	// Helm adds global to a chart that is part of another.
	names := slices.DeleteFunc(values.leaves("", values.Definitions), func(name string) bool { return name == "global" })
	_, table, _ := strings.Cut(read(t, "../docs/install.md"), "## Chart values")
	table, _, _ = strings.Cut(table, "\n## ")
	var documented []string
	for row := range strings.Lines(table) {
		if strings.HasPrefix(row, "| `") {
			documented = append(documented, strings.Fields(strings.NewReplacer("`", "", ",", "").Replace(strings.Split(row, "|")[1]))...)
		}
	}
	assert.ElementsMatch(t, names, documented)
}
