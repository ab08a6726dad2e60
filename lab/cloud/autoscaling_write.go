package cloud

import (
	"cmp"
	"regexp"
	"slices"
	"time"
)

const maxTags = 50

var clientToken = regexp.MustCompile(`^[A-Za-z0-9_/-]{1,64}$`)

type launchedXML struct {
	InstanceType, MarketType, AvailabilityZone string
	IDs                                        []string `xml:"InstanceIds>member"`
}

type launchErrorXML struct{ InstanceType, MarketType, AvailabilityZone, ErrorCode, ErrorMessage string }

type launchXML struct {
	AutoScalingGroupName, ClientToken string
	Instances                         []launchedXML    `xml:"Instances>member"`
	Errors                            []launchErrorXML `xml:"Errors>member"`
}

// launchRecord is what a client token repeats, a failure too.
type launchRecord struct {
	at      time.Time
	request string
	reply   launchXML
}

func (c *Cloud) launchInstances(in params) (reply, error) {
	g, err := c.findGroup(in.Get("AutoScalingGroupName"))
	if err != nil {
		return nil, err
	}
	token := in.Get("ClientToken")
	if record, ok := c.tokens[token]; ok && c.now.Sub(record.at) < c.config.TokenLife {
		if record.request != in.Encode() {
			return nil, badRequest("IdempotentParameterMismatch", "The client token %s was used with different parameters.", token)
		}
		return record.reply, nil
	}
	units, err := in.number("RequestedCapacity", 0)
	if err != nil {
		return nil, err
	}
	zones := in.list("AvailabilityZones.member")
	if zones == nil {
		zones = g.Zones
	}
	if err := g.checkLaunch(token, zones, units); err != nil {
		return nil, err
	}

	out, zone := launchXML{AutoScalingGroupName: g.Name, ClientToken: token}, zones[0]
	for units > 0 {
		i, failure := c.launch(g, zone, ByCaller, token)
		if failure != nil {
			out.Errors = []launchErrorXML{{g.InstanceType, "OnDemand", zone, failure.code, failure.message}}
			if in.Get("RetryStrategy") == "retry-with-group-configuration" {
				c.grow(g, units)
			}
			break
		}
		c.grow(g, min(i.units(), g.Max-g.Size))
		units -= i.units()
		out.Instances = append(out.Instances, launchedXML{i.InstanceType, "OnDemand", zone, []string{i.ID}})
	}
	if g.WarmPool > 0 {
		// AWS documents both a cold start and this error.
		return nil, badRequest("UnsupportedOperation", "LaunchInstances is not supported for Auto Scaling groups with a warm pool.")
	}
	c.tokens[token] = launchRecord{c.now, in.Encode(), out}
	return out, nil
}

func (g Group) checkLaunch(token string, zones []string, units int) error {
	const unsupported = "LaunchInstances is not supported for Auto Scaling groups "
	switch {
	case !clientToken.MatchString(token) || units < 1:
		return invalid("A ClientToken of 1 to 64 letters, digits, dashes, underscores and slashes, and a RequestedCapacity of at least 1 are required.")
	case g.LaunchConfiguration != "":
		return invalid(unsupported + "that use a launch configuration.")
	case g.SpotPercent%100 != 0:
		return invalid(unsupported + "that mix Spot and On-Demand Instances.")
	case g.RefuseLaunchInstances:
		return invalid(unsupported + "with this configuration.")
	case g.suspended("Launch"):
		return invalid("The Launch process is suspended for the Auto Scaling group %s.", g.Name)
	case len(zones) != 1 || !slices.Contains(g.Zones, zones[0]):
		return invalid("Specify exactly one of the Availability Zones of the Auto Scaling group %s.", g.Name)
	case g.Size+units > g.Max:
		return invalid("The requested capacity would raise the desired capacity to %d, above the max size %d.", g.Size+units, g.Max)
	}
	return nil
}

func (c *Cloud) terminateMember(in params) (reply, error) {
	id := in.Get("InstanceId")
	if err := c.requestTermination(id, ByCaller, in.Get("ShouldDecrementDesiredCapacity") == "true"); err != nil {
		return nil, err
	}
	activities := c.groups[c.instances[id].Group].activities
	return struct{ Activity activity }{activities[len(activities)-1]}, nil
}

// editNamed applies an edit to the group that a request names.
func (c *Cloud) editNamed(name string, edit func(*Group)) (reply, error) {
	g, err := c.findGroup(name)
	if err != nil {
		return nil, err
	}
	return struct{}{}, c.edit(g, edit)
}

func (c *Cloud) updateGroup(in params) (reply, error) {
	g, err := c.findGroup(in.Get("AutoScalingGroupName"))
	if err != nil {
		return nil, err
	}
	low, lowErr := in.number("MinSize", g.Min)
	high, highErr := in.number("MaxSize", g.Max)
	// New bounds drag the desired capacity with them.
	size, sizeErr := in.number("DesiredCapacity", max(low, min(g.Size, high)))
	if err := cmp.Or(lowErr, highErr, sizeErr); err != nil {
		return nil, err
	}
	var t *template
	if id, name := in.Get("LaunchTemplate.LaunchTemplateId"), in.Get("LaunchTemplate.LaunchTemplateName"); id+name != "" {
		if t, err = c.findTemplate(id, name); err != nil {
			return nil, err
		}
	}
	return struct{}{}, c.edit(g, func(s *Group) {
		s.Min, s.Max, s.Size = low, high, size
		if in.Has("NewInstancesProtectedFromScaleIn") {
			s.ProtectNew = in.Get("NewInstancesProtectedFromScaleIn") == "true"
		}
		if t != nil {
			s.Template, s.Version = t.name, in.Get("LaunchTemplate.Version")
			s.LaunchConfiguration, s.Overrides, s.SpotPercent = "", nil, 0
		}
	})
}

// processes returns those that a request names. Naming none means all.
func processes(in params) []string {
	if named := in.list("ScalingProcesses.member"); named != nil {
		return named
	}
	return []string{"Launch", "Terminate", "AddToLoadBalancer", "AlarmNotification", "AZRebalance", "HealthCheck", "InstanceRefresh", "ReplaceUnhealthy", "ScheduledActions"}
}

func (c *Cloud) suspendProcesses(in params) (reply, error) {
	return c.editNamed(in.Get("AutoScalingGroupName"), func(g *Group) {
		for _, process := range processes(in) {
			if !g.suspended(process) {
				g.Suspended = append(g.Suspended, process)
			}
		}
	})
}

func (c *Cloud) resumeProcesses(in params) (reply, error) {
	return c.editNamed(in.Get("AutoScalingGroupName"), func(g *Group) {
		g.Suspended = slices.DeleteFunc(g.Suspended, func(process string) bool { return slices.Contains(processes(in), process) })
	})
}

func (c *Cloud) createTags(in params) (reply, error) {
	return c.editTags(in, func(g *Group, tag string) {
		g.Tags[in.Get(tag+"Key")] = Tag{in.Get(tag + "Value"), in.Get(tag+"PropagateAtLaunch") != "false"}
	})
}

func (c *Cloud) deleteTags(in params) (reply, error) {
	return c.editTags(in, func(g *Group, tag string) { delete(g.Tags, in.Get(tag+"Key")) })
}

func (c *Cloud) editTags(in params, edit func(g *Group, tag string)) (reply, error) {
	for _, tag := range in.structs("Tags.member", "Key") {
		if in.Get(tag+"ResourceType") != "auto-scaling-group" {
			return nil, invalid("The only valid resource type is auto-scaling-group.")
		}
		if _, err := c.editNamed(in.Get(tag+"ResourceId"), func(g *Group) { edit(g, tag) }); err != nil {
			return nil, err
		}
	}
	return struct{}{}, nil
}

func (c *Cloud) cancelRefresh(in params) (reply, error) {
	name := in.Get("AutoScalingGroupName")
	if g := c.groups[name]; g != nil && !slices.Contains([]string{"Pending", "InProgress", "Baking"}, g.Refresh) {
		return nil, badRequest("ActiveInstanceRefreshNotFound", "No in progress or pending Instance Refresh found for Auto Scaling group %s", name)
	}
	_, err := c.editNamed(name, func(g *Group) { g.Refresh = "Cancelled" })
	return refreshXML{refreshID, name, "Cancelled"}, err
}
