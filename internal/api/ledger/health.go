package ledger

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/pool"
)

// Health is what a rollout remembers to judge its new nodes. Its maps, lists and pointers are only ever replaced whole.
type Health struct {
	// Revisions are the versions of workloads that were healthy on the old nodes. Only their failures count.
	Revisions Entries `json:"revisions,omitempty"`
	// Nodes are the new Nodes that have been usable. Until then a node is only starting.
	Nodes Entries `json:"nodes,omitempty"`
	// BadNodes are the targets that run a known bad image, or one from which their pool has been reverted.
	BadNodes Entries `json:"badNodes,omitempty"`
	// Lapses are the recent failures of the new nodes and of their pods, which the cluster itself does not count.
	Lapses map[types.UID]Lapse `json:"lapses,omitempty"`
	// Resumed is when a person last dismissed an alarm. Earlier failures no longer count.
	Resumed time.Time `json:"resumed,omitzero"`

	// Doubt names something that has just failed, and may yet recover. Meanwhile no drain starts and no old node ends.
	Doubt string `json:"doubt,omitempty"`
	Alarm *Alarm `json:"alarm,omitempty"`

	// OldSources are what the targets were launched from.
	OldSources []pool.Source `json:"oldSources,omitempty"`
	// Suspects are what the new nodes that last failed were launched from.
	Suspects []pool.Source `json:"suspects,omitempty"`
}

// Lapse counts how often a pod or a node has stopped being ready.
type Lapse struct {
	Count int       `json:"count"`
	Last  time.Time `json:"last"`
}

// Alarm is the verdict that the new nodes are unhealthy.
type Alarm struct {
	Findings []Finding `json:"findings"`
	// Manual halts the rollout until a person answers. Without it, pods have only been slow to start or a zone
	// seems to be down, and the alarm ends when the pods or nodes are ready.
	Manual bool `json:"manual,omitempty"`
}

// Finding is one workload or node that fails.
type Finding struct {
	UID types.UID `json:"uid"`
	// Objects are the workload or the node itself, and then some of the pods and nodes in the evidence.
	Objects  []string `json:"objects"`
	Evidence string   `json:"evidence"`
}

// RevisionEntry returns the entry for one version of a controller's pods.
func RevisionEntry(controller types.UID, revision string) Entry {
	return entryOf(string(controller) + "/" + revision)
}

// Len returns the number of entries.
func (s Entries) Len() int { return len(s) / entryLength }

// Alarmed reports whether the rollout stands still because its new nodes are unhealthy. An abort ends that.
func (r *Rollout) Alarmed() bool {
	return r.Working() && r.Health.Alarm != nil && r.Health.Alarm.Manual
}
