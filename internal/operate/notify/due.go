package notify

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/status"
)

// due returns every notification that a receiver should have had about a rollout as it is now.
func due(st status.Status, receiver policy.Notification, now time.Time) []status.Notification {
	if !st.Ended.IsZero() {
		return []status.Notification{newNotification(st, key(receiver.Name, st.ID, st.Run), status.Ended)}
	}
	var all []status.Notification
	for _, p := range st.Pauses {
		occasion, worthTelling := occasionOf(p, st, receiver, now)
		if !worthTelling {
			continue
		}
		// Pauses of one reason that began together make one notification, on every worker alike.
		k := key(receiver.Name, st.ID, string(occasion), string(p.Reason), p.Since.UTC().Format(time.RFC3339Nano))
		i := slices.IndexFunc(all, func(n status.Notification) bool { return n.Key == k })
		if i < 0 {
			i = len(all)
			all = append(all, newNotification(st, k, occasion))
		}
		all[i].Pauses = append(all[i].Pauses, p)
	}
	return all
}

func occasionOf(p status.Pause, st status.Status, receiver policy.Notification, now time.Time) (occasion status.Occasion, worthTelling bool) {
	switch {
	case p.ID == "":
		return "", false // No worker has answered the status query, so the pause's age and remedies are unknown.
	case p.AutoResume || p.Reason == status.Requested || p.Reason == status.Frozen:
		// A person who paused the rollout or froze the cluster knows of it, and needs only a reminder.
		return status.Stuck, now.Sub(p.Since) >= receiver.StuckAfter.Std() && !isAboutLaterNode(p, st)
	}
	return status.NeedsPerson, true
}

// isAboutLaterNode reports whether a pause holds nothing up yet: its node has not been started, and other nodes still move.
func isAboutLaterNode(p status.Pause, st status.Status) bool {
	inFlight := slices.ContainsFunc(st.Nodes, func(n status.Node) bool { return n.Name == p.Node })
	return st.Phase == status.Running && p.Node != "" && !inFlight
}

func newNotification(st status.Status, key string, occasion status.Occasion) status.Notification {
	n := status.Notification{
		Key: key, Occasion: occasion, Rollout: st.ID, Kind: st.Kind, Cluster: st.Cluster, Phase: st.Phase, Progress: st.Progress, Pauses: []status.Pause{},
	}
	if occasion == status.Ended {
		n.Message, n.Warnings, n.Left = st.Message, st.Warnings, st.Left
	}
	return n
}

func key(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:12])
}
