package deadline_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	kuberest "k8s.io/client-go/rest"

	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/operate/connect"
	"github.com/tidegate/tidegate/internal/provider/awscall"
	"github.com/tidegate/tidegate/internal/provider/rest"
)

// thawed is a context just after a freeze: its deadline has passed, and its timer has yet to run.
type thawed struct{ context.Context }

func (thawed) Deadline() (time.Time, bool) { return time.Now().Add(-15 * time.Second), true }

// write sends one change to a server.
type write func(context.Context) error

func TestAThawedWorkerSendsNothingAfterItsDeadline(t *testing.T) {
	for name, newWrite := range map[string]func(t *testing.T, address string) write{
		"to AWS":            suspendProcesses,
		"to the API server": deleteJob,
		"to Karpenter":      deleteNodeClaim,
		"to a hook":         postToHook,
		"to a data service": changeSettings,
	} {
		t.Run(name, func(t *testing.T) {
			var received atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { received.Add(1) }))
			defer server.Close()
			send := newWrite(t, server.URL)

			inTime, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			require.NoError(t, send(inTime))
			require.EqualValues(t, 1, received.Load())

			assert.Error(t, send(thawed{t.Context()}))
			assert.EqualValues(t, 1, received.Load())
		})
	}
}

func suspendProcesses(t *testing.T, address string) write {
	t.Setenv("AWS_ACCESS_KEY_ID", "test")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "test")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	load := func(ctx context.Context) (aws.Config, error) {
		return config.LoadDefaultConfig(ctx, config.WithRegion("us-east-1"), config.WithBaseEndpoint(address))
	}
	client, err := awscall.Lazy(load, func(c aws.Config) *autoscaling.Client { return autoscaling.NewFromConfig(c) })(t.Context())
	require.NoError(t, err)
	return func(ctx context.Context) error {
		_, err := client.SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{AutoScalingGroupName: aws.String("web")})
		return err
	}
}

// connectCluster returns the cluster at an address, and the configuration that its pool providers are given.
func connectCluster(t *testing.T, address string) (world *observe.World, forProviders *kuberest.Config) {
	world, err := connect.World(&kuberest.Config{Host: address}, connect.Settings{}, func(kube *kuberest.Config, _ connect.Settings) (observe.Clouds, error) {
		forProviders = kube
		return observe.Clouds{}, nil
	})
	require.NoError(t, err)
	return world, forProviders
}

func deleteJob(t *testing.T, address string) write {
	world, _ := connectCluster(t, address)
	return func(ctx context.Context) error {
		return world.Kube.BatchV1().Jobs("tidegate").Delete(ctx, "hook", metav1.DeleteOptions{})
	}
}

func deleteNodeClaim(t *testing.T, address string) write {
	_, kube := connectCluster(t, address)
	client, err := dynamic.NewForConfig(kube)
	require.NoError(t, err)
	claims := client.Resource(schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodeclaims"})
	return func(ctx context.Context) error { return claims.Delete(ctx, "web-1", metav1.DeleteOptions{}) }
}

func restClient(t *testing.T, address string) *rest.Client {
	base, err := url.Parse(address)
	require.NoError(t, err)
	return rest.New(*base, rest.Credentials{})
}

func postToHook(t *testing.T, address string) write {
	client := restClient(t, address)
	return func(ctx context.Context) error {
		_, err := client.Post(ctx, "key", []byte("{}"))
		return err
	}
}

func changeSettings(t *testing.T, address string) write {
	client := restClient(t, address)
	return func(ctx context.Context) error {
		return client.Do(ctx, rest.Request{Action: "exclude a member", Method: http.MethodPut, Path: "/_cluster/settings"}, nil)
	}
}
