package call

import "github.com/tidegate/tidegate/internal/step"

// Resize is to a rollout of StatefulSets what Admit is to one of nodes. It also does the work.
var Resize = Activity[step.AdmitRequest, step.Admitted]{Name: "Resize", Waits: true}
