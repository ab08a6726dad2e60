package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// obstacle is a rule that keeps a pod off a node. Its low bits say which of the pod's rules of that kind it is.
type obstacle uint8

// variants is how many rules of one kind are told apart.
const variants = 8

// Obstacles are ordered by how close the node is to fitting, and the last one found is reported as the cause.
// A cordon comes first although it is checked after the volumes, because the node being drained always has one.
const (
	none obstacle = iota * variants
	cordoned
	notSelected
	outsideAffinity
	outsideVolumeZone
	awayFromVolume
	tainted
	lacksPods
	lacksExtended
	lacksStorage
	lacksMemory
	lacksCPU
	portTaken
	notNear
	notApart
	repelled
	noDomain
	skewed
	obstacleLimit
)

func (o obstacle) at(i int) obstacle { return o + obstacle(min(i, variants-1)) }

// census counts the nodes that each obstacle rules out.
type census struct {
	nodes [obstacleLimit]int32
	// example is the tainted node that comes first in the ring, wherever the search began.
	example   *node
	exampleAt int
}

func (c *census) add(o obstacle, n *node, position int) {
	c.nodes[o]++
	if o == tainted && (c.example == nil || position < c.exampleAt) {
		c.example, c.exampleAt = n, position
	}
}

// finding is an obstacle in words. The verb is in the plural.
type finding struct {
	cause             Cause
	field, verb, rest string
}

var singular = map[string]string{"are": "is", "have": "has", "lack": "lacks", "do": "does", "would": "would"}

// fixedFindings are those whose words do not depend on the pod.
var fixedFindings = map[obstacle]finding{
	cordoned:          {CauseTaints, "spec.tolerations", "are", "cordoned"},
	notSelected:       {CauseNodeAffinity, "spec.nodeSelector", "do", "not match its node selector"},
	outsideAffinity:   {CauseNodeAffinity, "spec.affinity.nodeAffinity", "do", "not match its node affinity"},
	outsideVolumeZone: {CauseVolume, "spec.volumes", "are", "outside the zone of its volume"},
	awayFromVolume:    {CauseVolume, "spec.volumes", "are", "out of reach of its volume"},
	lacksPods:         {CauseResources, "", "are", "at the limit of pods"},
	portTaken:         {CauseHostPort, "spec.containers[*].ports[*].hostPort", "have", "its host port in use"},
	notNear:           {CausePodAffinity, "spec.affinity.podAffinity", "do", "not meet its pod affinity"},
	notApart:          {CausePodAffinity, "spec.affinity.podAntiAffinity", "would", "break its pod anti-affinity"},
	repelled:          {CausePodAffinity, "metadata.labels", "would", "break another pod's anti-affinity"},
}

func (c *candidate) explain(obstacles *census) Verdict {
	var found []obstacle
	var total int32
	for o, nodes := range slices.Backward(obstacles.nodes[:]) {
		if nodes > 0 {
			found = append(found, obstacle(o))
			total += nodes
		}
	}
	if total == 0 {
		return Verdict{Outcome: Nowhere, Cause: CauseNoNodes, Message: "there is no node to go to"}
	}
	leading := c.describe(found[0], obstacles)
	slices.SortStableFunc(found, func(a, b obstacle) int { return cmp.Compare(obstacles.nodes[b], obstacles.nodes[a]) })
	clauses := make([]string, len(found))
	for i, o := range found {
		f, nodes := c.describe(o, obstacles), obstacles.nodes[o]
		if nodes == 1 {
			f.verb = singular[f.verb]
		}
		clauses[i] = fmt.Sprintf("%d %s %s", nodes, f.verb, f.rest)
	}
	return Verdict{
		Outcome: Nowhere, Cause: leading.cause, Field: leading.field,
		// Spread is checked last, so a node that it rules out has passed the rest.
		SpreadOnly: leading.cause == CauseSpread,
		Message:    fmt.Sprintf("0 of %d nodes fit: %s", total, strings.Join(clauses, ", ")),
	}
}

func (c *candidate) describe(o obstacle, obstacles *census) finding {
	if f, fixed := fixedFindings[o]; fixed {
		return f
	}
	i := int(o % variants)
	switch o - o%variants {
	case tainted:
		key := c.class.untolerated(obstacles.example.Node).Key
		return finding{CauseTaints, "spec.tolerations", "have", "a taint it does not tolerate (such as " + key + ")"}
	case lacksExtended:
		return c.shortage(string(c.extended[i]))
	case lacksStorage:
		return c.shortage("ephemeral-storage")
	case lacksMemory:
		return c.shortage("memory")
	case lacksCPU:
		return c.shortage("cpu")
	}
	sp := c.spreads[i]
	field := fmt.Sprintf("spec.topologySpreadConstraints[%d]", sp.index)
	if o < skewed {
		return finding{CauseSpread, field + ".topologyKey", "lack", "the label " + sp.tally.key}
	}
	if sp.tooFewDomains {
		field += ".minDomains"
	}
	return finding{CauseSpread, field, "would", "break its spread over " + sp.tally.key}
}

func (c *candidate) shortage(resource string) finding {
	field := "spec.containers[*].resources.requests"
	if c.pod.Spec.Resources != nil && len(c.pod.Spec.Resources.Requests) > 0 {
		field = "spec.resources.requests"
	}
	return finding{CauseResources, field, "lack", resource}
}
