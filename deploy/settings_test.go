package deploy_test

import (
	"crypto/tls"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap/zapcore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/tidegate/tidegate/internal/operate/connect"
)

// enter gives the test the environment and the mounted Secrets that a kubelet would give the worker.
func enter(t *testing.T, pod corev1.PodSpec, secrets ...corev1.Secret) {
	t.Helper()
	secret := func(name string) map[string][]byte {
		i := slices.IndexFunc(secrets, func(s corev1.Secret) bool { return s.Name == name })
		require.GreaterOrEqual(t, i, 0, "the pod needs the Secret %s", name)
		return secrets[i].Data
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "TEMPORAL_") || strings.HasPrefix(name, "TIDEGATE_") {
			t.Setenv(name, "") // so that it is put back
			require.NoError(t, os.Unsetenv(name))
		}
	}
	root, worker := t.TempDir(), pod.Containers[0]
	t.Setenv("TEMPORAL_CONFIG_FILE", filepath.Join(root, "absent"))
	for _, mount := range worker.VolumeMounts {
		volume := pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		require.NoError(t, os.MkdirAll(root+mount.MountPath, 0o700))
		for key, content := range secret(volume.Secret.SecretName) {
			require.NoError(t, os.WriteFile(filepath.Join(root, mount.MountPath, key), content, 0o600))
		}
	}
	for _, variable := range worker.Env {
		switch {
		case variable.ValueFrom != nil:
			t.Setenv(variable.Name, string(secret(variable.ValueFrom.SecretKeyRef.Name)[variable.ValueFrom.SecretKeyRef.Key]))
		case strings.HasPrefix(variable.Value, "/"):
			t.Setenv(variable.Name, root+variable.Value)
		default:
			t.Setenv(variable.Name, variable.Value)
		}
	}
}

func TestTheWorkerUnderstandsTheChartsSettings(t *testing.T) {
	const arn = "arn:aws:eks:eu-west-1:111122223333:cluster/prod"
	pod := podOf(t, `{temporal: {taskQueue: prod}, aws: {clusterArn: "`+arn+`"}, logLevel: warn, webhook: {enabled: true}}`)
	enter(t, pod)
	settings, err := connect.LoadSettings(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "prod", settings.TaskQueue)
	assert.Equal(t, arn, settings.ClusterARN)
	assert.Equal(t, zapcore.WarnLevel, settings.LogLevel)
	assert.Equal(t, []string{":8080", ":9443"}, []string{settings.HealthAddress, settings.WebhookAddress})
	assert.Equal(t, []corev1.ContainerPort{{Name: "health", ContainerPort: 8080}, {Name: "webhook", ContainerPort: 9443}}, pod.Containers[0].Ports)
}

func TestTheChartsCredentialsReachTemporal(t *testing.T) {
	calls := make(chan *http.Request, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case calls <- r:
		default:
		}
		const permissionDenied = "7"
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Grpc-Status", permissionDenied)
	}))
	server.EnableHTTP2, server.TLS = true, &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()

	certificate, key, err := cert.GenerateSelfSignedCertKey("worker", nil, nil)
	require.NoError(t, err)
	secret := func(name string, data map[string][]byte) (s corev1.Secret) {
		s.Name, s.Data = name, data
		return s
	}
	// The server's certificate is for this name.
	const name = "example.com"
	enter(t, podOf(t, `temporal: {address: "`+server.Listener.Addr().String()+`", apiKeySecret: key,
  tls: {clientSecret: client, caSecret: ca, serverName: `+name+`}}`),
		secret("key", map[string][]byte{"apiKey": []byte("open-sesame")}),
		secret("client", map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key}),
		secret("ca", map[string][]byte{"ca.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}))

	_, err = connect.DialTemporal(t.Context(), nil)
	require.Len(t, calls, 1, "no call arrived: %v", err)
	call := <-calls
	assert.Equal(t, "Bearer open-sesame", call.Header.Get("Authorization"))
	assert.Equal(t, name, call.TLS.ServerName)
	assert.Contains(t, call.TLS.PeerCertificates[0].Subject.CommonName, "worker")
}

func TestTLSIsNeverTurnedOffExplicitly(t *testing.T) {
	// TEMPORAL_TLS=false would send an API key in the clear.
	named := func(v corev1.EnvVar) bool { return v.Name == "TEMPORAL_TLS" }
	assert.False(t, slices.ContainsFunc(podOf(t, "temporal: {apiKeySecret: key}").Containers[0].Env, named))
	assert.Contains(t, podOf(t, "temporal: {tls: {enabled: true}}").Containers[0].Env, corev1.EnvVar{Name: "TEMPORAL_TLS", Value: "true"})
}
