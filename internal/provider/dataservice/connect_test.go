package dataservice_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/provider/dataservice"
)

const oneNode = `{"nodes": {"n": {"name": "data-0"}}}`

type secret map[string]string

var login = secret{"username": "keeper", "password": "hunter2"}

// ask makes one call with a Secret that holds values, or that is missing if they are nil.
func ask(t *testing.T, kind policy.Engine, url string, values secret) error {
	secrets := fake.NewClientset().CoreV1().Secrets("tidegate")
	if values != nil {
		object := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "login"}, Data: map[string][]byte{}}
		for key, value := range values {
			object.Data[key] = []byte(value)
		}
		_, err := secrets.Create(t.Context(), object, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	service, err := dataservice.Open(t.Context(), secrets, policy.DataService{Type: kind, URL: url, Secret: "login"})
	if err == nil {
		_, err = service.Joined(t.Context(), member("data-0"))
	}
	return err
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestSecretBecomesTheAuthorization(t *testing.T) {
	for want, values := range map[string]secret{
		"Basic a2VlcGVyOmh1bnRlcjI=": {"Username": "\ufeffkeeper\r\n", "PASSWORD": "hunter2\n", "roles": "ignored"},
		"ApiKey ZW5jb2RlZA==":        {"api-key": "ZW5jb2RlZA==\n"},
		"ApiKey aWQ6a2V5":            {"apiKey": "id:key"},
		"Bearer abc":                 {"token": " abc\n", "password": ""},
	} {
		url := serve(t, func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, want, r.Header.Get("Authorization"))
			assert.Equal(t, "/behind/_cluster/state/blocks,nodes", r.URL.Path)
			fmt.Fprint(w, oneNode)
		})
		assert.NoError(t, ask(t, policy.OpenSearch, url+"/behind/", values))
	}
}

func TestBadSecretNamesItsFault(t *testing.T) {
	url := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the service was called") })
	for want, values := range map[string]secret{
		"it is not in tidegate's namespace":                                                   nil,
		"none of the keys username, password, apiKey, token, ca.crt, tls.crt, tls.key is set": {"elastic": "hunter2"},
		"username and password must be set together":                                          {"password": "hunter2"},
		"only one of password, apiKey and token may be set":                                   {"token": "a", "apiKey": "b"},
		"apiKey is set twice, in different spellings":                                         {"api_key": "a", "apiKey": "b"},
		"apiKey and token must be one line":                                                   {"token": "a\nb"},
		"ca.crt holds no PEM certificate":                                                     {"ca.crt": "x"},
		"tls.crt and tls.key must be a PEM certificate and its unencrypted key":               {"tls.key": "x"},
	} {
		err := ask(t, policy.Solr, url, values)
		assert.ErrorIs(t, err, data.ErrMisconfigured)
		assert.EqualError(t, err, "read Secret login: misconfigured: "+want)
	}
}

func TestTLSUsesTheSecretsCAAndClientCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, oneNode) }))
	// In TLS 1.3, the refusal of a client would race with its first write.
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: tls.VersionTLS12}
	server.StartTLS()
	defer server.Close()
	der, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))

	assert.ErrorContains(t, ask(t, policy.OpenSearch, server.URL, login), "misconfigured: its certificate is not signed by ca.crt")
	assert.ErrorContains(t, ask(t, policy.OpenSearch, server.URL, secret{"ca.crt": certificate}), "check tls.crt and tls.key")
	windows := "\ufeff" + strings.ReplaceAll(certificate, "\n", "\r\n")
	assert.NoError(t, ask(t, policy.OpenSearch, server.URL, secret{"ca.crt": windows, "tls.crt": certificate, "tls.key": key}))
}

func TestErrorsAreOneLineWithoutAddressOrCredentials(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	const foreign = "misconfigured: the answer is not from this engine's API; check type and url in the policy"
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{200, `{}`, foreign},
		{200, `<html>`, foreign},
		{404, ``, foreign + " (it answered 404 Not Found)"},
		{200, strings.Repeat(" ", 32<<20+1), "the answer is larger than 32 MiB"},
		{307, ``, "misconfigured: it answered 307 Temporary Redirect; redirects are not followed, so put the final URL in the policy"},
		{401, `{"error": {"reason": "keeper"}}`, "misconfigured: it answered 401 Unauthorized; check the credentials in the Secret and their permissions"},
		{502, `<html>upstream</html>`, "unreachable: it answered 502 Bad Gateway"},
		{500, `{"error": {"msg": "keeper:hunter2 a2VlcGVyOmh1bnRlcjI=\nat http://a/b, 192.0.2.1:9300, [2001:db8::1] or d-0.svc.ns:8983_solr"}}`,
			"it answered 500 Internal Server Error: …:… … at … …, … or …_solr"},
		{400, `{"error": {"reason": "` + strings.Repeat("x", 5000) + `"}}`, "it answered 400 Bad Request: " + strings.Repeat("x", 599) + "…"},
	} {
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", elsewhere)
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		})
		assert.EqualError(t, ask(t, policy.OpenSearch, url, login), "read the cluster state: "+c.want)
		assert.EqualError(t, ask(t, policy.Solr, url, login), "read the cluster status: "+c.want)
	}
}

func TestServiceThatCannotAnswerIsUnreachable(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"the connection failed": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"the cluster has not recovered its state yet": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"nodes": {"n": {"name": "data-0"}}, "blocks": {"global": {"1": {"disable_state_persistence": true}}}}`)
		},
	} {
		err := ask(t, policy.OpenSearch, serve(t, handler), login)
		assert.ErrorIs(t, err, data.ErrUnreachable)
		assert.EqualError(t, err, "read the cluster state: unreachable: "+want)
	}
}

func TestNothingIsChangedInAClusterOfNamesakes(t *testing.T) {
	const ours, theirs = `"a": {"name": "data-0", "transport_address": "192.0.2.1:9300"}`, `"b": {"name": "data-0", "transport_address": "192.0.2.2:9300"}`
	for _, c := range []struct {
		kind         policy.Engine
		answer, want string
	}{
		{policy.OpenSearch, `{"nodes": {` + theirs + `}}`, "may be another cluster"},
		{policy.OpenSearch, `{"nodes": {` + ours + `, ` + theirs + `}}`, "another of its nodes has the same name"},
		{policy.Solr, `{"status": {"state": "notfound"}, "cluster": {"live_nodes": ["data-0.headless.staging:8983_solr"], "collections": {}}}`, "may be another cluster"},
	} {
		url := serve(t, func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, http.MethodGet, r.Method)
			fmt.Fprint(w, c.answer)
		})
		service, err := dataservice.Open(t.Context(), nil, policy.DataService{Type: c.kind, URL: url})
		require.NoError(t, err)
		leaving := data.Member{Namespace: "search", Pod: "data-0", IP: "192.0.2.1", Subdomain: "headless"}
		progress, err := service.Empty(t.Context(), data.Move{Member: leaving}, func(_ context.Context, undo data.Undo) error {
			return fmt.Errorf("about to make the change %v", undo)
		})
		assert.False(t, progress.Empty)
		assert.Contains(t, fmt.Sprint(progress.Why, err), c.want)
	}
}
