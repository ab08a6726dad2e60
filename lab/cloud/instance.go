package cloud

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// State is where an instance is in its life.
type State string

// The states of an instance.
const (
	Pending State = "Pending"
	Running State = "Running"
	// Stopped instances still count towards their group's size, and nothing replaces them.
	Stopped State = "Stopped"
	// Standby instances run, but do not count towards their group's size.
	Standby State = "Standby"
	// TerminatingWait instances still run, held by Group.TerminationHook.
	TerminatingWait State = "Terminating:Wait"
	ShuttingDown    State = "ShuttingDown"
	Terminated      State = "Terminated"
)

// On reports whether the machine runs, so that a kubelet on it would be alive.
func (s State) On() bool { return s == Running || s == Standby || s == TerminatingWait }

func (s State) counts() bool { return s == Pending || s == Running || s == Stopped }

func (s State) ending() bool { return s == TerminatingWait || s == ShuttingDown || s == Terminated }

// Instance is one machine.
type Instance struct {
	ID, Group, Zone     string
	Image, InstanceType string
	State               State
	// Launched has millisecond precision.
	Launched time.Time
	// Labels are the group's at launch. They are shared: do not change them.
	Labels map[string]string
	// Template and Version, or else LaunchConfiguration, are what it was launched from.
	Template            string
	Version             int
	LaunchConfiguration string
	// Weight is zero in a group without weights.
	Weight int
	// Token is the client token of the LaunchInstances call that made it, if one did.
	Token string
	// Protected keeps a lowered desired capacity from ending it. It stops nothing else, not even AZRebalance.
	Protected bool
	// ProtectedByOwner says that SetProtected, and not a caller of the API, last asked for that.
	ProtectedByOwner bool

	// warmed is how long it had run in a warm pool when it was launched into the group.
	warmed time.Duration
}

// ProviderID is spec.providerID of the instance's Node.
func (i Instance) ProviderID() string { return "aws:///" + i.Zone + "/" + i.ID }

func (i Instance) units() int { return max(i.Weight, 1) }

type instance struct {
	Instance
	past  history[Instance]
	since time.Time // of the present State
}

// EventKind says what happened to an instance.
type EventKind string

// The kinds of Event.
const (
	Launch      EventKind = "Launch"
	Termination EventKind = "Termination"
)

// Cause says who launched or terminated an instance.
type Cause string

// The causes of an Event.
const (
	// ByCaller is LaunchInstances or TerminateInstanceInAutoScalingGroup.
	ByCaller Cause = "Caller"
	// ByRefill is the group launching up to its desired capacity, whoever raised that.
	ByRefill Cause = "Refill"
	// ByRebalance is AZRebalance.
	ByRebalance Cause = "Rebalance"
	// ByScaleIn is the group picking a victim after its desired capacity was lowered.
	ByScaleIn Cause = "ScaleIn"
	// ByOutsider is Cloud.Terminate.
	ByOutsider Cause = "Outsider"
)

// Event is a launch, or the start of a termination.
type Event struct {
	Kind  EventKind
	Cause Cause
	At    time.Time
	// Instance is as it was launched, or as it was just before the termination.
	Instance Instance
	// Decremented says that the termination lowered the desired capacity.
	Decremented bool
	// Repeat marks a termination of an instance that was already ending. It can still decrement.
	Repeat bool
}

// Instances returns every instance that is not Terminated, oldest first. Warm pools are left out.
func (c *Cloud) Instances() []Instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []Instance
	for _, g := range c.groups {
		for _, i := range g.members {
			if i.State != Terminated {
				all = append(all, i.Instance)
			}
		}
	}
	slices.SortFunc(all, func(a, b Instance) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// Instance looks an instance up by ID, a Terminated one too.
func (c *Cloud) Instance(id string) (Instance, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := c.instances[id]; i != nil {
		return i.Instance, true
	}
	return Instance{}, false
}

// SetState moves a live instance to Stopped, Standby or Running. It leaves the desired capacity alone.
func (c *Cloud) SetState(id string, state State) error {
	return c.try(func() error {
		i := c.instances[id]
		if i == nil || i.State.ending() || state.ending() {
			return fmt.Errorf("set instance %s to %s: only a live instance can change, and only Terminate ends one", id, state)
		}
		c.setState(i, state)
		return nil
	})
}

// Terminate ends an instance as a third party would: Cluster Autoscaler if decrement is set, and
// otherwise a hardware failure, which the group refills.
func (c *Cloud) Terminate(id string, decrement bool) error {
	if err := c.try(func() error { return c.requestTermination(id, ByOutsider, decrement) }); err != nil {
		return fmt.Errorf("terminate instance %s: %w", id, err)
	}
	return nil
}

func (c *Cloud) requestTermination(id string, cause Cause, decrement bool) error {
	i := c.instances[id]
	if i == nil || i.State == Terminated {
		return invalid("Instance Id not found - No managed instance found for instance ID: %s", id)
	}
	g := c.groups[i.Group]
	if decrement && g.Size-i.units() < g.Min {
		return invalid("Currently, desiredSize equals minSize (%d). Terminating instance without replacement will violate group's min size constraint. "+
			"Either set shouldDecrementDesiredCapacity flag to false or lower group's min size.", g.Min)
	}
	c.terminate(g, i, cause, decrement)
	return nil
}

func (c *Cloud) terminate(g *group, i *instance, cause Cause, decrement bool) {
	repeat := i.State.ending()
	c.events = append(c.events, Event{Kind: Termination, Cause: cause, At: c.now, Instance: i.Instance, Decremented: decrement, Repeat: repeat})
	if decrement {
		c.grow(g, -i.units())
	}
	c.record(g, "Terminating EC2 instance: "+i.ID, "")
	switch {
	case repeat:
	case g.TerminationHook && i.State.On():
		c.setState(i, TerminatingWait)
	default:
		c.setState(i, ShuttingDown)
	}
}

// launch starts one instance in a zone, or returns AWS's words for why it cannot.
func (c *Cloud) launch(g *group, zone string, cause Cause, token string) (*instance, *apiError) {
	if err := c.faults.launchError(zone, g.InstanceType); err != nil {
		c.record(g, "Launching a new EC2 instance.  Status Reason: "+err.message, err.message+" Launching EC2 instance failed.")
		return nil, err
	}
	i := c.newInstance(g, zone)
	i.Token = token
	description := "Launching a new EC2 instance"
	if g.WarmPool > 0 && cause != ByCaller {
		description += " from warm pool"
		if g.WarmRunning {
			i.warmed = 24 * time.Hour
		}
	}
	c.setState(i, Pending)
	c.record(g, description+": "+i.ID, "")
	c.events = append(c.events, Event{Kind: Launch, Cause: cause, At: c.now, Instance: i.Instance})
	return i, nil
}

func (c *Cloud) newInstance(g *group, zone string) *instance {
	var override Override
	if len(g.Overrides) > 0 {
		override = g.Overrides[g.launched%len(g.Overrides)]
	}
	g.launched++
	blueprint, _ := c.blueprint(g.Group, override) // validate has tried every override.
	i := &instance{Instance: blueprint}
	i.ID, i.Zone, i.Launched = fmt.Sprintf("i-%017x", c.nextSerial()), zone, c.now.Truncate(time.Millisecond)
	i.Protected = g.ProtectNew
	c.instances[i.ID] = i
	g.members = append(g.members, i)
	return i
}

func (c *Cloud) setState(i *instance, state State) {
	i.State, i.since = state, c.now
	i.past.add(i.Instance, c.now, c.horizon())
	c.dirty = true
}
