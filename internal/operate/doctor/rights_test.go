package doctor

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/plane"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// held asks the API server what a ServiceAccount may do in a namespace, one verb on one resource at a time.
func held(t *testing.T, l *labtest.Lab, user, namespace string) (all []authorizationv1.ResourceAttributes) {
	config := l.RESTConfig()
	config.Impersonate.UserName = user
	client, err := kubernetes.NewForConfig(config)
	require.NoError(t, err)
	review, err := client.AuthorizationV1().SelfSubjectRulesReviews().Create(l.Context(),
		&authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}, metav1.CreateOptions{})
	require.NoError(t, err)
	for _, r := range review.Status.ResourceRules {
		if len(r.ResourceNames) == 0 {
			r.ResourceNames = []string{""}
		}
		for _, group := range r.APIGroups {
			for _, path := range r.Resources {
				resource, part, _ := strings.Cut(path, "/")
				for _, verb := range r.Verbs {
					for _, name := range r.ResourceNames {
						all = append(all, authorizationv1.ResourceAttributes{Group: group, Resource: resource, Subresource: part, Verb: verb, Name: name})
					}
				}
			}
		}
	}
	return all
}

func TestTheNeededRightsAreThoseThatTheLabsWorkerHolds(t *testing.T) {
	l := labtest.New(t, labtest.Options{Nodes: 1})
	k, needed := cluster{World: &observe.World{Config: observe.Config{Kube: l.Kube, Namespace: "tidegate"}}}, rights("tidegate")
	for _, r := range needed {
		allowed, err := k.allows(l.Context(), usualAccount, r)
		require.NoError(t, err)
		assert.True(t, allowed, "the worker may not %s", r)
	}

	anyones := held(t, l, "system:serviceaccount:tidegate:nobody", "tidegate")
	for namespace, everywhere := range map[string]bool{"tidegate": false, "default": true} {
		granted := held(t, l, string(plane.Worker), namespace)
		require.Greater(t, len(granted), len(anyones))
		for _, g := range granted {
			covers := func(r right) bool {
				return (g.Group == "*" || g.Group == r.Group) && (g.Resource == "*" || g.Resource == r.Resource) &&
					g.Subresource == r.Subresource && g.Verb == r.Verb && g.Name == r.Name && (r.Namespace == "" || !everywhere)
			}
			assert.True(t, slices.Contains(anyones, g) || slices.ContainsFunc(needed, covers),
				"in %s the worker may %s, which doctor does not check", namespace, right{ResourceAttributes: g})
		}
	}
}

func TestOnlyAnAccountOfTheNamespaceIsTakenForTheWorker(t *testing.T) {
	l := labtest.New(t, labtest.Options{Nodes: 1})
	for user, want := range map[string]bool{"system:serviceaccount:tidegate:other": true, "system:serviceaccount:ci:deployer": false, "operator": false} {
		config := l.RESTConfig()
		config.Impersonate.UserName = user
		k := cluster{World: &observe.World{Config: observe.Config{Kube: kubernetes.NewForConfigOrDie(config), Namespace: "tidegate"}}}
		assert.Equal(t, want, k.callerIsAnAccount(l.Context()), user)
	}
}
