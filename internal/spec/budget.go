package spec

// Budget limits how much a rollout changes at once. Once decoded, every Amount of its kind is given.
type Budget struct {
	// MaxDisrupted is how many nodes may be out of service at once: a count or a percentage. The default is 10%.
	MaxDisrupted Amount `json:"maxDisrupted,omitzero" kinds:"ReplaceNodes,ScaleDownNodes,EvacuateZone"`
	// MaxSurge is how many extra nodes or pods may exist at once. For nodes it is a count or a
	// percentage, by default maxDisrupted. For StatefulSets it is a count, by default -1: negative means unlimited.
	MaxSurge Amount `json:"maxSurge,omitzero"`
	// MaxZones is how many zones may have nodes in flight at once. Without it, all may.
	MaxZones int `json:"maxZones,omitempty" kinds:"ReplaceNodes,ScaleDownNodes,EvacuateZone"`
	// MaxUnavailable is how far the ready pods may fall below the target: a count, by default 1. Negative means unlimited.
	MaxUnavailable Amount `json:"maxUnavailable,omitzero" kinds:"ScaleStatefulSets"`
	// RaiseSurge lets a rollout that would otherwise be stuck use the smallest surge that finishes.
	RaiseSurge bool `json:"raiseSurge,omitempty" kinds:"ScaleStatefulSets"`
}
