package plane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/tidegate/tidegate/lab/proc"
)

// User is an identity that the API server knows.
type User string

// The users of a plane.
const (
	// Admin is a person or a test, and may do anything.
	Admin User = "admin"
	// Simulator is the lab itself, and may do anything.
	Simulator User = "lab"
	// Karpenter is that controller, and may do anything.
	Karpenter User = "karpenter"
	// Worker holds only the RBAC that tidegate ships.
	Worker User = "system:serviceaccount:tidegate:tidegate"
)

const (
	certFile      = "apiserver.crt"
	keyFile       = "apiserver.key"
	tokenFile     = "tokens.csv"
	simulatorFile = "simulator.kubeconfig"
)

// Config returns the settings for a client that acts as user, with no rate limit.
func (p *Plane) Config(user User) *rest.Config {
	return &rest.Config{
		Host: p.apiURL(), BearerToken: p.tokens[user], QPS: -1, UserAgent: "lab",
		TLSClientConfig: rest.TLSClientConfig{CAData: p.certificate},
	}
}

// Client returns a client that acts as user. While the API server is down its calls wait, so that
// informers do not back off and stay stale long after it is back.
func (p *Plane) Client(user User) (kubernetes.Interface, error) {
	config := p.Config(user)
	config.ContentType = runtime.ContentTypeProtobuf
	config.Dial = dialPatiently
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("make a Kubernetes client for %s: %w", user, err)
	}
	return client, nil
}

func dialPatiently(ctx context.Context, network, address string) (net.Conn, error) {
	// net/http lets a dial outlive its request, so this one needs an end of its own.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if !errors.Is(err, syscall.ECONNREFUSED) {
			return conn, err
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// WriteKubeconfig writes a kubeconfig file that acts as user.
func (p *Plane) WriteKubeconfig(path string, user User) error {
	return writeKubeconfig(path, &clientcmdapi.Cluster{Server: p.apiURL(), CertificateAuthorityData: p.certificate}, p.tokens[user])
}

func writeKubeconfig(path string, cluster *clientcmdapi.Cluster, token string) error {
	const name = "lab"
	err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
	if err != nil {
		return fmt.Errorf("write the kubeconfig %s: %w", path, err)
	}
	return nil
}

func (p *Plane) writeFiles() error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return fmt.Errorf("make the API server's certificate: %w", err)
	}
	p.certificate = certificate
	var tokens []byte
	for user, token := range p.tokens {
		tokens = fmt.Appendf(tokens, "%s,%s,%[2]s,system:masters\n", token, user)
	}
	for name, content := range map[string][]byte{
		certFile: certificate, keyFile: key, tokenFile: tokens, auditPolicyFile: []byte(auditPolicy),
	} {
		if err := os.WriteFile(p.path(name), content, 0o600); err != nil {
			return fmt.Errorf("write the API server's files: %w", err)
		}
	}
	if err := writeKubeconfig(p.path(auditHookFile), &clientcmdapi.Cluster{Server: p.auditServer.URL}, ""); err != nil {
		return err
	}
	return p.WriteKubeconfig(p.path(simulatorFile), Simulator)
}

// installRBAC installs the shipped manifest and takes a token for its ServiceAccount.
func (p *Plane) installRBAC(ctx context.Context) error {
	kubectl := exec.CommandContext(ctx, filepath.Join(p.tools, "kubectl"), "create", "--validate=false", "--filename="+proc.InCheckout(p.tools, "deploy/rbac.yaml"))
	kubectl.Env = []string{"HOME=" + p.dir, "KUBECONFIG=" + p.path(simulatorFile)}
	if output, err := kubectl.CombinedOutput(); err != nil {
		return fmt.Errorf("install tidegate's RBAC: %w: %s", err, output)
	}
	client, err := p.Client(Simulator)
	if err != nil {
		return err
	}
	const year = 365 * 24 * 60 * 60
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(year))}}
	request, err = client.CoreV1().ServiceAccounts("tidegate").CreateToken(ctx, "tidegate", request, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("get a token for the worker: %w", err)
	}
	p.tokens[Worker] = request.Status.Token
	return nil
}
