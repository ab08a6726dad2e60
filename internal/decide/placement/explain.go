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
	nodes             int32
}

var singular = map[string]string{"are": "is", "have": "has", "lack": "lacks", "do": "does", "would": "would"}

func (c *candidate) explain(obstacles *census) Verdict {
	var findings []finding
	var total int32
	for o := range obstacleLimit {
		if nodes := obstacles.nodes[o]; nodes > 0 {
			f := c.describe(o, obstacles)
			f.nodes, total = nodes, total+nodes
			findings = append(findings, f)
		}
	}
	if total == 0 {
		return Verdict{Outcome: Nowhere, Cause: CauseNoNodes, Message: "there is no node to go to"}
	}
	slices.Reverse(findings)
	leading := findings[0]
	slices.SortStableFunc(findings, func(a, b finding) int { return cmp.Compare(b.nodes, a.nodes) })
	clauses := make([]string, len(findings))
	for i, f := range findings {
		if f.nodes == 1 {
			f.verb = singular[f.verb]
		}
		clauses[i] = fmt.Sprintf("%d %s %s", f.nodes, f.verb, f.rest)
	}
	return Verdict{
		Outcome: Nowhere, Cause: leading.cause, Field: leading.field,
		// Spread is checked last, so a node that it rules out has passed the rest.
		SpreadOnly: leading.cause == CauseSpread,
		Message:    fmt.Sprintf("0 of %d nodes fit: %s", total, strings.Join(clauses, ", ")),
	}
}

func (c *candidate) describe(o obstacle, obstacles *census) finding {
	say := func(cause Cause, field, verb, rest string) finding {
		return finding{cause: cause, field: field, verb: verb, rest: rest}
	}
	i := int(o % variants)
	switch o - o%variants {
	case cordoned:
		return say(CauseTaints, "spec.tolerations", "are", "cordoned")
	case notSelected:
		return say(CauseNodeAffinity, "spec.nodeSelector", "do", "not match its node selector")
	case outsideAffinity:
		return say(CauseNodeAffinity, "spec.affinity.nodeAffinity", "do", "not match its node affinity")
	case outsideVolumeZone:
		return say(CauseVolume, "spec.volumes", "are", "outside the zone of its volume")
	case awayFromVolume:
		return say(CauseVolume, "spec.volumes", "are", "out of reach of its volume")
	case tainted:
		key := c.class.untolerated(obstacles.example.Node).Key
		return say(CauseTaints, "spec.tolerations", "have", "a taint it does not tolerate (such as "+key+")")
	case lacksPods:
		return say(CauseResources, "", "are", "at the limit of pods")
	case lacksExtended:
		return c.shortage(string(c.extended[i]))
	case lacksStorage:
		return c.shortage("ephemeral-storage")
	case lacksMemory:
		return c.shortage("memory")
	case lacksCPU:
		return c.shortage("cpu")
	case portTaken:
		return say(CauseHostPort, "spec.containers[*].ports[*].hostPort", "have", "its host port in use")
	case notNear:
		return say(CausePodAffinity, "spec.affinity.podAffinity", "do", "not meet its pod affinity")
	case notApart:
		return say(CausePodAffinity, "spec.affinity.podAntiAffinity", "would", "break its pod anti-affinity")
	case repelled:
		return say(CausePodAffinity, "metadata.labels", "would", "break another pod's anti-affinity")
	}
	sp := c.spreads[i]
	field := fmt.Sprintf("spec.topologySpreadConstraints[%d]", sp.index)
	if o < skewed {
		return say(CauseSpread, field+".topologyKey", "lack", "the label "+sp.tally.key)
	}
	if sp.tooFewDomains {
		field += ".minDomains"
	}
	return say(CauseSpread, field, "would", "break its spread over "+sp.tally.key)
}

func (c *candidate) shortage(resource string) finding {
	field := "spec.containers[*].resources.requests"
	if c.pod.Spec.Resources != nil && len(c.pod.Spec.Resources.Requests) > 0 {
		field = "spec.resources.requests"
	}
	return finding{cause: CauseResources, field: field, verb: "lack", rest: resource}
}
