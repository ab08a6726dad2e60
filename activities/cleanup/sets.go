package cleanup

import (
	"fmt"

	"github.com/tidegate/tidegate/internal/api/ledger"
)

func describeSets(rollout *ledger.Rollout) []string {
	var lines []string
	if leaving := rollout.Resize.Leaving; leaving != nil {
		pod := rollout.Resize.LeavingPod()
		if leaving.Committed {
			lines = append(lines, "finish moving "+pod+" to "+leaving.Zone)
		} else if len(leaving.Volumes) > 0 {
			lines = append(lines, "put back the reclaim policy of the volumes of "+pod)
		}
		if len(leaving.Undos) > 0 {
			lines = append(lines, fmt.Sprintf("undo our changes for %s in the data service %s", pod, rollout.Spec.DataService))
		}
	}
	for _, set := range rollout.Resize.Sets {
		lines = append(lines, fmt.Sprintf("let go of StatefulSet %s/%s, whose size stays", rollout.Spec.Namespace, set.StatefulSet))
	}
	return lines
}
