package cloud

import "fmt"

const maxProtectionIDs = 50

// SetProtected protects an instance from scale-in, or ends that, as a third party would.
func (c *Cloud) SetProtected(id string, protected bool) error {
	return c.try(func() error {
		i := c.instances[id]
		if i == nil {
			return fmt.Errorf("protect instance %s: there is none", id)
		}
		i.ProtectedByOwner = protected
		c.protect(i, protected)
		return nil
	})
}

// setInstanceProtection changes nothing if it refuses any of the instances.
func (c *Cloud) setInstanceProtection(in params) (reply, error) {
	g, err := c.findGroup(in.Get("AutoScalingGroupName"))
	if err != nil {
		return nil, err
	}
	ids := in.list("InstanceIds.member")
	if len(ids) == 0 || len(ids) > maxProtectionIDs {
		return nil, invalid("Between 1 and %d instance ids may be passed in.", maxProtectionIDs)
	}
	for _, id := range ids {
		i := c.instances[id]
		if i == nil || i.Group != g.Name || i.State == Terminated {
			return nil, invalid("The instance %s is not part of Auto Scaling group %s.", id, g.Name)
		}
		if i.State == Pending || i.State.ending() {
			return nil, invalid("The instance %s is not in InService or EnteringStandby or Standby.", id)
		}
	}
	for _, id := range ids {
		c.protect(c.instances[id], in.Get("ProtectedFromScaleIn") == "true")
	}
	return struct{}{}, nil
}

func (c *Cloud) protect(i *instance, protected bool) {
	i.Protected = protected
	i.past.add(i.Instance, c.now, c.horizon())
	c.dirty = true
}
