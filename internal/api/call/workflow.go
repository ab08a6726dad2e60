package call

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
)

// The workflow types that are not a kind of rollout.
const (
	// NodeWorkflow takes one node through its steps.
	NodeWorkflow = "Node"
	// RecoverWorkflow undoes a rollout that closed without doing so itself.
	RecoverWorkflow = "Recover"
	// ClaimWorkflow does nothing but exist. Its memo binds a task queue to one cluster.
	ClaimWorkflow = "ClaimTaskQueue"
)

// NodeID returns the ID of a hold's workflow. A node that is tried again gets a new hold.
func NodeID(rollout string, task Task) string {
	return fmt.Sprintf("%s:%s:%d", rollout, task.Node, task.Hold)
}

// RecoverID returns the ID of the workflow that undoes a closed rollout.
func RecoverID(rollout string) string { return rollout + ":recover" }

// NodeInput starts a node's workflow.
type NodeInput struct {
	Cluster    string        `json:"cluster"`
	Rollout    ledger.Key    `json:"rollout"`
	Task       Task          `json:"task"`
	PauseAfter time.Duration `json:"pauseAfter"`
}

// RecoverInput starts a recovery.
type RecoverInput struct {
	Rollout ledger.Key `json:"rollout"`
	// Spec is the closed rollout's, with its cluster filled in.
	Spec spec.Spec `json:"spec"`
}

// The search attributes of rollouts and of their nodes' workflows.
var (
	PhaseKey   = temporal.NewSearchAttributeKeyKeyword(status.PhaseAttribute)
	ReasonKey  = temporal.NewSearchAttributeKeyKeyword(status.ReasonAttribute)
	RolloutKey = temporal.NewSearchAttributeKeyKeyword(status.RolloutAttribute)
	ClusterKey = temporal.NewSearchAttributeKeyKeyword(status.ClusterAttribute)
)

// Attributes returns those that a node's workflow starts with.
func (in NodeInput) Attributes() temporal.SearchAttributes {
	return temporal.NewSearchAttributes(PhaseKey.ValueSet(string(status.Running)), RolloutKey.ValueSet(in.Rollout.ID), ClusterKey.ValueSet(in.Cluster))
}
