package cloud

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	launchRetry   = time.Second
	maxActivities = 2000
)

// step is what AWS does unasked.
func (c *Cloud) step() {
	for _, g := range c.groups {
		c.age(g)
		c.followShifts(g)
		c.writeStaleSize(g)
		c.refill(g)
		c.scaleIn(g)
		c.rebalance(g)
	}
}

func (c *Cloud) age(g *group) {
	for _, i := range g.members {
		switch {
		case i.State == Pending && c.now.Sub(i.since) >= c.config.Pending:
			c.setState(i, Running)
		case i.State == TerminatingWait && !g.TerminationHook:
			c.setState(i, ShuttingDown)
		case i.State == ShuttingDown && c.now.Sub(i.since) >= c.config.Shutdown:
			c.setState(i, Terminated)
		}
	}
	g.members = slices.DeleteFunc(g.members, func(i *instance) bool {
		return i.State == Terminated && i.since.Before(c.horizon())
	})
}

// refill launches in the emptiest zone, and in the next emptiest when that fails.
func (c *Cloud) refill(g *group) {
	if g.suspended("Launch") || c.now.Before(g.retryAt) {
		return
	}
	for g.filled() < g.Size {
		if !c.launchAnywhere(g) {
			g.retryAt = c.now.Add(launchRetry)
			return
		}
	}
}

func (c *Cloud) launchAnywhere(g *group) bool {
	for _, zone := range g.zonesByCount() {
		if _, err := c.launch(g, zone, ByRefill, ""); err == nil {
			return true
		}
	}
	return false
}

// scaleIn takes the oldest unprotected instance of the fullest zone, which is seldom the one that a caller added.
func (c *Cloud) scaleIn(g *group) {
	for !g.suspended("Terminate") && g.filled() > g.Size {
		victim := g.victim(func(i *instance) bool { return !i.Protected })
		if victim == nil || g.filled()-victim.units() < g.Size {
			return
		}
		c.terminate(g, victim, ByScaleIn, false)
	}
}

func (c *Cloud) rebalance(g *group) {
	count, emptiest, victim := g.countByZone(), g.zonesByCount()[0], g.victim(func(*instance) bool { return true })
	if victim == nil || count[victim.Zone]-count[emptiest] <= 1 || slices.ContainsFunc([]string{"AZRebalance", "Launch", "Terminate"}, g.suspended) {
		g.unevenSince = time.Time{}
		return
	}
	if g.unevenSince.IsZero() {
		g.unevenSince = c.now
	}
	if c.now.Sub(g.unevenSince) < c.config.RebalanceAfter {
		return
	}
	g.unevenSince = time.Time{}
	if _, err := c.launch(g, emptiest, ByRebalance, ""); err == nil {
		c.terminate(g, victim, ByRebalance, false)
	}
}

// filled is the capacity that counts towards Size.
func (g *group) filled() (units int) {
	for _, i := range g.members {
		if i.State.counts() {
			units += i.units()
		}
	}
	return units
}

func (g *group) countByZone() map[string]int {
	count := map[string]int{}
	for _, i := range g.members {
		if i.State.counts() {
			count[i.Zone]++
		}
	}
	return count
}

// zonesByCount returns the group's zones, emptiest first.
func (g *group) zonesByCount() []string {
	count := g.countByZone()
	return slices.SortedStableFunc(slices.Values(g.Zones), func(a, b string) int { return cmp.Compare(count[a], count[b]) })
}

func (g *group) victim(eligible func(*instance) bool) (victim *instance) {
	count, most := g.countByZone(), 0
	for _, i := range g.members {
		if i.State.counts() && eligible(i) && count[i.Zone] > most {
			victim, most = i, count[i.Zone]
		}
	}
	return victim
}

type activity struct {
	ActivityID           string `xml:"ActivityId"`
	AutoScalingGroupName string
	Description, Cause   string
	StartTime            time.Time
	StatusCode           string
	StatusMessage        string `xml:",omitempty"`
}

// record adds a scaling activity, which failed if failure is set.
func (c *Cloud) record(g *group, description, failure string) {
	a := activity{
		ActivityID:           fmt.Sprintf("00000000-0000-4000-8000-%012x", c.nextSerial()),
		AutoScalingGroupName: g.Name,
		Description:          description,
		Cause:                g.resized + "At " + c.now.UTC().Format(time.RFC3339) + " the group acted on a request or on a difference between desired and actual capacity.",
		StartTime:            c.now.UTC().Truncate(time.Millisecond),
		StatusCode:           "Successful",
		StatusMessage:        failure,
	}
	if failure != "" {
		a.StatusCode = "Failed"
	}
	g.resized = ""
	g.activities = append(g.activities[max(0, len(g.activities)-maxActivities):], a)
}
