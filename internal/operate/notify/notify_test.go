package notify

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/labtest"
)

func slackPolicy() (*policy.Policy, error) {
	return policy.Parse([]byte("notifications: [{name: oncall, format: slack, secret: slack-url}]"))
}

func TestWhatIsDue(t *testing.T) {
	p, err := slackPolicy()
	require.NoError(t, err)
	began := time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)
	st := status.Status{ID: "web", Run: "1", Phase: status.Paused, Pauses: []status.Pause{
		{ID: "p1", Reason: status.ApprovalRequired, Since: began},
		{ID: "p2", Reason: status.ApprovalRequired, Since: began},
		{ID: "p3", Reason: status.PDBBlocked, Since: began, AutoResume: true},
		{ID: "p4", Reason: status.Requested, Since: began},
		{Reason: status.TooManyFailures},
	}}
	after := func(d time.Duration) []status.Notification { return due(st, p.Notifications[0], began.Add(d)) }

	early := after(14 * time.Minute)
	require.Len(t, early, 1)
	assert.Equal(t, status.NeedsPerson, early[0].Occasion)
	assert.Equal(t, st.Pauses[:2], early[0].Pauses)

	st.Pauses, st.Run = st.Pauses[1:], "2"
	late := after(15 * time.Minute)
	require.Len(t, late, 3)
	assert.Equal(t, early[0].Key, late[0].Key, "neither an answer to one pause nor continue-as-new is news")
	assert.Equal(t, []status.Occasion{status.Stuck, status.Stuck}, []status.Occasion{late[1].Occasion, late[2].Occasion})

	st.Phase, st.Ended = status.Aborted, began
	ended := after(0)
	st.Run = "3"
	assert.NotEqual(t, ended[0].Key, after(0)[0].Key, "a later rollout with the ID has an end of its own")
}

func TestAPauseThatIsListedEarlyIsNotStuckUntilItHoldsTheRolloutUp(t *testing.T) {
	p, err := slackPolicy()
	require.NoError(t, err)
	began := time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)
	st := status.Status{ID: "web", Phase: status.Running, Nodes: []status.Node{{Name: "in-flight"}}, Pauses: []status.Pause{
		{ID: "n1p1", Reason: status.PodsNotReady, Node: "in-flight", Since: began, AutoResume: true},
		{ID: "p1", Reason: status.DoNotDisrupt, Node: "later", Since: began, AutoResume: true},
		{ID: "p2", Reason: status.ApprovalRequired, Node: "later", Since: began},
	}}
	told := func() (ids []string) {
		for _, n := range due(st, p.Notifications[0], began.Add(time.Hour)) {
			ids = append(ids, n.Pauses[0].ID)
		}
		return ids
	}
	assert.Equal(t, []string{"n1p1", "p2"}, told())
	st.Phase = status.Paused
	assert.Equal(t, []string{"n1p1", "p1", "p2"}, told())
}

func deliverTo(t *testing.T, address, receiver string, n status.Notification) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "tidegate", Name: "slack-url"}, Data: map[string][]byte{"url": []byte(address)}}
	sender := Sender{Policy: slackPolicy, Secrets: fake.NewSimpleClientset(secret).CoreV1().Secrets("tidegate")}
	_, err := sender.Deliver(t.Context(), call.Delivery{Receiver: receiver, Notification: n})
	return err
}

func TestUsersTextStaysTextInSlack(t *testing.T) {
	bodies := make(chan []byte, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- body
	}))
	defer server.Close()
	pause := status.Blocker{Reason: status.ApprovalRequired, Message: "<!channel> & *all*\nof you", Remedies: []status.Remedy{status.Approve("evict it")}}
	n := status.Notification{Occasion: status.NeedsPerson, Rollout: "it's", Kind: "ReplaceNodes", Pauses: []status.Pause{pause.Pause("p1", time.Time{})}}
	require.NoError(t, deliverTo(t, "\ufeff"+server.URL+"\r\n", "oncall", n))

	var message map[string]any
	require.NoError(t, json.Unmarshal(<-bodies, &message))
	assert.Equal(t, false, message["mrkdwn"])
	assert.Contains(t, message["text"], "The rollout it's needs a person")
	assert.Contains(t, message["text"], "&lt;!channel&gt; &amp; *all* of you")
	assert.Contains(t, message["text"], `tidegate approve 'it'\''s' p1`)
}

func TestAFailureNamesItsCauseAndNeverTheURL(t *testing.T) {
	redirecting := httptest.NewServer(http.RedirectHandler("/token", http.StatusFound))
	defer redirecting.Close()
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	for address, cause := range map[string]string{
		redirecting.URL + "/token":                      "it answered 302 Found",
		untrusted.URL + "/token":                        "its certificate is not trusted",
		"http://" + labtest.ClosedAddress(t) + "/token": "it cannot be reached",
		"127.0.0.1/token":                               "the Secret slack-url needs the key url, with a URL that starts with https:// or http://",
	} {
		assert.EqualError(t, deliverTo(t, address, "oncall", status.Notification{}), "notify oncall: "+cause)
	}
	assert.NoError(t, deliverTo(t, "", "removed", status.Notification{}))

	_, err := policy.Parse([]byte("notifications: [{name: oncall, format: Slack, secret: 'https://example.com/token'}]"))
	require.ErrorContains(t, err, "expected the name of a Secret")
	assert.NotContains(t, err.Error(), "token")
}

func TestABrokenPolicyKeepsTheLastValidReceivers(t *testing.T) {
	const broken = "budgets: 7"
	source := broken
	read := LastValid(func() (*policy.Policy, error) { return policy.Parse([]byte(source)) })
	_, err := read()
	require.Error(t, err)

	for _, source = range []string{"notifications: [{name: oncall, format: slack, secret: slack-url}]", broken} {
		p, err := read()
		require.NoError(t, err)
		assert.Len(t, p.Notifications, 1)
	}
}
