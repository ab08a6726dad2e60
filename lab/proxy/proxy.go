// Package proxy stands between one worker and the lab's API server and AWS endpoint, and lets a test
// decide the fate of each write. The worker cannot tell it from a bad network.
package proxy

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// sendTimeout bounds a write that outlives its sender.
const sendTimeout = time.Minute

// Hook is given each write. Calling send delivers it, even if its sender has died or given up since.
// The sender gets the reply only if the hook has called send and returns true.
type Hook func(write Write, send func()) (reply bool)

// Proxy is a pair of loopback servers.
type Proxy struct {
	kube, aws  *httptest.Server
	kubeconfig string
}

// Start puts a proxy before an AWS endpoint and before the API server of a kubeconfig file, which it
// rewrites to name the proxy. Credentials pass through, so the sender keeps its own identity.
func Start(kubeconfig, awsEndpoint string, hook Hook) (*Proxy, error) {
	config, err := clientcmd.LoadFromFile(kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig %s: %w", kubeconfig, err)
	}
	cluster := config.Clusters[config.Contexts[config.CurrentContext].Cluster]
	transport, err := rest.TransportFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: cluster.CertificateAuthorityData}})
	if err != nil {
		return nil, fmt.Errorf("make a client for %s: %w", cluster.Server, err)
	}
	kube, err := relay(cluster.Server, transport, hook)
	if err != nil {
		return nil, err
	}
	// On a new connection each time, net/http never repeats a request by itself.
	aws, err := relay(awsEndpoint, &http.Transport{DisableKeepAlives: true}, hook)
	if err != nil {
		return nil, err
	}

	p := &Proxy{kube: httptest.NewUnstartedServer(kube), aws: httptest.NewServer(aws), kubeconfig: kubeconfig}
	p.kube.EnableHTTP2, p.kube.Config.ErrorLog = true, quiet
	p.kube.StartTLS()
	cluster.Server = p.kube.URL
	cluster.CertificateAuthorityData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.kube.Certificate().Raw})
	if err := clientcmd.WriteToFile(*config, kubeconfig); err != nil {
		p.Close()
		return nil, fmt.Errorf("write the kubeconfig %s: %w", kubeconfig, err)
	}
	return p, nil
}

// Env returns the variables, as KEY=VALUE, that send a worker through the proxy.
func (p *Proxy) Env() []string {
	return []string{"KUBECONFIG=" + p.kubeconfig, "AWS_ENDPOINT_URL=" + p.aws.URL}
}

// Close drops every connection, and waits for the hooks that are running.
func (p *Proxy) Close() {
	for _, server := range []*httptest.Server{p.kube, p.aws} {
		server.CloseClientConnections()
		server.Close()
	}
}

// quiet takes the complaints about broken connections, which are the purpose here.
var quiet = log.New(io.Discard, "", 0)

func relay(target string, transport http.RoundTripper, hook Hook) (http.HandlerFunc, error) {
	address, err := url.Parse(target)
	if err != nil {
		return nil, fmt.Errorf("proxy %s: %w", target, err)
	}
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(address) }, Transport: transport, ErrorLog: quiet,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			if held, ok := w.(*httptest.ResponseRecorder); ok {
				held.Code = 0
				return
			}
			drop()
		},
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			forward.ServeHTTP(w, r)
			return
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			drop()
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		write := classify(r, body)
		if write == "" {
			forward.ServeHTTP(w, r)
			return
		}
		held, sent := httptest.NewRecorder(), false
		reply := hook(write, func() {
			ctx, cancel := context.WithTimeout(context.Background(), sendTimeout)
			defer cancel()
			forward.ServeHTTP(held, r.WithContext(ctx))
			sent = held.Code != 0
		})
		if !reply || !sent {
			drop()
		}
		maps.Copy(w.Header(), held.Header())
		w.WriteHeader(held.Code)
		_, _ = held.Body.WriteTo(w) // The sender may be dead.
	}, nil
}

// drop is net/http's way to end a request with no reply.
func drop() { panic(http.ErrAbortHandler) }
