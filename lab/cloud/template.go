package cloud

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

type template struct {
	id, name       string
	versions       []templateVersion
	defaultVersion int
}

type templateVersion struct{ image, instanceType string }

// number resolves a version as a group or a caller writes it.
func (t *template) number(version string) (int, error) {
	switch version {
	case "$Latest":
		return len(t.versions), nil
	case "$Default", "":
		return t.defaultVersion, nil
	}
	n, err := strconv.Atoi(version)
	if err != nil || n < 1 || n > len(t.versions) {
		return 0, badRequest("InvalidLaunchTemplateId.VersionNotFound", "Could not find launch template version %s for template %s.", version, t.id)
	}
	return n, nil
}

// Drift makes every instance of a group out of date. It publishes a template version with this image
// and has the group use it, however the group names its version; or it swaps the launch configuration.
func (c *Cloud) Drift(name, image string) error {
	return c.withGroup("drift", name, func(g *group) error {
		if g.LaunchConfiguration != "" {
			return c.edit(g, func(s *Group) {
				s.LaunchConfiguration, s.Image = fmt.Sprintf("%s-%d", name, c.nextSerial()), image
			})
		}
		n := c.publish(g.Template, templateVersion{image, g.InstanceType})
		switch g.Version {
		case "$Latest":
		case "$Default", "":
			c.templates[g.Template].defaultVersion = n
		default:
			return c.edit(g, func(s *Group) { s.Version = strconv.Itoa(n) })
		}
		return nil
	})
}

// Publish adds a version to a template, which it creates if need be, and returns the version's number.
// It moves $Latest and nothing else.
func (c *Cloud) Publish(template, image string) (version int) {
	c.change(func() { version = c.publish(template, templateVersion{image, "m5.large"}) })
	return version
}

// SetParameter sets an SSM parameter, which an image can name as resolve:ssm:NAME.
func (c *Cloud) SetParameter(name, value string) {
	c.change(func() { c.parameters[name] = value })
}

func (c *Cloud) publish(name string, version templateVersion) int {
	t := c.templates[name]
	if t == nil {
		t = &template{id: fmt.Sprintf("lt-%017x", c.nextSerial()), name: name, defaultVersion: 1}
		c.templates[name] = t
	}
	t.versions = append(t.versions, version)
	return len(t.versions)
}

func (c *Cloud) findTemplate(id, name string) (*template, error) {
	for _, t := range c.templates {
		if t.id == id || t.name == name {
			return t, nil
		}
	}
	return nil, badRequest("InvalidLaunchTemplateId.NotFound", "The specified launch template, %s, does not exist.", cmp.Or(id, name))
}

// blueprint returns the instance that a group would launch now for one override.
func (c *Cloud) blueprint(g Group, o Override) (Instance, error) {
	i := Instance{Group: g.Name, Labels: g.Labels, Weight: o.Weight}
	if g.LaunchConfiguration != "" {
		i.LaunchConfiguration, i.Image, i.InstanceType = g.LaunchConfiguration, g.Image, g.InstanceType
		return i, nil
	}
	if o.Template == "" {
		o.Template, o.Version = g.Template, g.Version
	}
	t, err := c.findTemplate("", o.Template)
	if err != nil {
		return i, err
	}
	if i.Version, err = t.number(o.Version); err != nil {
		return i, err
	}
	v := t.versions[i.Version-1]
	i.Template, i.Image, i.InstanceType = t.name, cmp.Or(o.Image, v.image), cmp.Or(o.InstanceType, v.instanceType)
	if name, ok := strings.CutPrefix(i.Image, "resolve:ssm:"); ok {
		i.Image = c.parameters[name]
	}
	return i, nil
}
