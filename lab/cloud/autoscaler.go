package cloud

import "time"

// staleAutoscaler sets a group's desired capacity from a cache, as Cluster Autoscaler does.
type staleAutoscaler struct {
	age    time.Duration
	size   int
	readAt time.Time
}

// StartStaleAutoscaler reads a group's desired capacity now and at every age, and each time writes the
// value that it read the time before. Heal ends it.
func (c *Cloud) StartStaleAutoscaler(name string, age time.Duration) error {
	return c.withGroup("autoscale", name, func(g *group) error {
		c.faults.autoscalers[name] = &staleAutoscaler{age: age, size: g.Size, readAt: c.now}
		return nil
	})
}

func (c *Cloud) writeStaleSize(g *group) {
	autoscaler := c.faults.autoscalers[g.Name]
	if autoscaler == nil || c.now.Sub(autoscaler.readAt) < autoscaler.age {
		return
	}
	stale := autoscaler.size
	autoscaler.size, autoscaler.readAt = g.Size, c.now
	_ = c.edit(g, func(s *Group) { s.Size = stale }) // AWS refuses a size outside the group's limits.
}
