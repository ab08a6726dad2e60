package asg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/tidegate/tidegate/internal/provider/awscall"
)

// templateRef names one version of a launch template, perhaps by an alias such as $Latest.
type templateRef struct{ id, name, version string }

func refOf(spec *types.LaunchTemplateSpecification) templateRef {
	if spec == nil {
		return templateRef{}
	}
	return templateRef{aws.ToString(spec.LaunchTemplateId), aws.ToString(spec.LaunchTemplateName), cmp.Or(aws.ToString(spec.Version), "$Default")}
}

func (r templateRef) label() string { return cmp.Or(r.name, r.id) }

func (r templateRef) sameTemplate(other templateRef) bool {
	if r.id != "" && other.id != "" {
		return r.id == other.id // A template that was deleted and made again keeps only its name.
	}
	return r.name == other.name
}

// recipe is one of the things that a group would launch now, with every alias resolved.
type recipe struct {
	// instanceType is empty when the recipe is for any type.
	instanceType  string
	configuration string
	template      templateRef
	image         string
	// floating says that the image can change while the template's version does not.
	floating bool
}

func (p *Provider) recipes(ctx context.Context, c *clients, g group) ([]recipe, error) {
	base := g.LaunchTemplate
	if mixed := g.MixedInstancesPolicy; mixed != nil && mixed.LaunchTemplate != nil {
		base = mixed.LaunchTemplate.LaunchTemplateSpecification
	}
	if base == nil {
		return []recipe{{configuration: aws.ToString(g.LaunchConfigurationName)}}, nil
	}
	overrides := g.overrides()
	if len(overrides) == 0 {
		overrides = make([]types.LaunchTemplateOverrides, 1)
	}

	// Forty overrides usually share one template and one parameter.
	templates, parameters := map[templateRef]recipe{}, map[string]string{}
	var recipes []recipe
	var err error
	for _, o := range overrides {
		ref := refOf(cmp.Or(o.LaunchTemplateSpecification, base))
		r, ok := templates[ref]
		if !ok {
			r, err = p.resolveTemplate(ctx, c, ref)
			if err != nil {
				return nil, fmt.Errorf("version %s of launch template %s: %w", ref.version, ref.label(), awscall.Plain(err))
			}
			templates[ref] = r
		}
		r.instanceType = aws.ToString(o.InstanceType)
		if o.ImageId != nil {
			r.image, r.floating = *o.ImageId, true
		}
		if name, ok := strings.CutPrefix(r.image, "resolve:ssm:"); ok {
			if parameters[name] == "" {
				parameters[name], err = c.parameter(ctx, name)
				if err != nil {
					return nil, fmt.Errorf("image parameter %s: %w", name, awscall.Plain(err))
				}
			}
			r.image, r.floating = parameters[name], true
		}
		recipes = append(recipes, r)
	}
	return recipes, nil
}

func (p *Provider) resolveTemplate(ctx context.Context, c *clients, ref templateRef) (recipe, error) {
	if image, ok := p.images.get(ref); ok {
		return recipe{template: ref, image: image}, nil
	}
	in := &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: &ref.id, Versions: []string{ref.version}}
	if ref.id == "" {
		in.LaunchTemplateId, in.LaunchTemplateName = nil, &ref.name
	}
	out, err := c.ec2.DescribeLaunchTemplateVersions(ctx, in)
	if err != nil {
		return recipe{}, err
	}
	if len(out.LaunchTemplateVersions) != 1 {
		return recipe{}, fmt.Errorf("EC2 listed %d versions", len(out.LaunchTemplateVersions))
	}
	v := out.LaunchTemplateVersions[0]
	r := recipe{template: templateRef{aws.ToString(v.LaunchTemplateId), aws.ToString(v.LaunchTemplateName), strconv.FormatInt(aws.ToInt64(v.VersionNumber), 10)}}
	if v.LaunchTemplateData != nil {
		r.image = aws.ToString(v.LaunchTemplateData.ImageId)
	}
	p.images.set(r.template, r.image) // Under its number, so an alias never finds it.
	return r, nil
}

func (c *clients) parameter(ctx context.Context, name string) (string, error) {
	out, err := c.ssm.GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
	if err != nil {
		return "", err
	}
	// With no image to compare, every instance would pass for current.
	if out.Parameter == nil || aws.ToString(out.Parameter.Value) == "" {
		return "", errors.New("SSM returned no value")
	}
	return *out.Parameter.Value, nil
}

// drift says how an instance differs from the recipes for its type, or from all of them if none names
// its type. image is empty if EC2 has not answered, and sure is false if the result depends on it.
func drift(i types.Instance, image string, recipes []recipe) (reason string, sure bool) {
	ownType := func(r recipe) bool { return r.instanceType == aws.ToString(i.InstanceType) }
	typed := slices.ContainsFunc(recipes, ownType)
	for _, r := range recipes {
		if typed && !ownType(r) {
			continue
		}
		difference := r.difference(i, image)
		if difference == "" {
			return "", image != "" || !r.floating
		}
		reason = cmp.Or(reason, difference)
	}
	return reason, true
}

func (r recipe) difference(i types.Instance, image string) string {
	has := recipe{configuration: aws.ToString(i.LaunchConfigurationName), template: refOf(i.LaunchTemplate)}
	switch {
	case has.configuration != r.configuration || !has.template.sameTemplate(r.template):
		return fmt.Sprintf("launched from %s, and the group uses %s", has.source(), r.source())
	// An alias on an instance does not say what it meant at launch, and would stay "drifted" for ever.
	case has.template.version != r.template.version && !strings.HasPrefix(has.template.version, "$"):
		return fmt.Sprintf("launched from version %s of launch template %s, and the group uses version %s", has.template.version, r.template.label(), r.template.version)
	case image != "" && r.image != "" && image != r.image:
		return fmt.Sprintf("runs image %s, and the group uses %s", image, r.image)
	}
	return ""
}

func (r recipe) source() string {
	switch {
	case r.configuration != "":
		return "launch configuration " + r.configuration
	case r.template.label() != "":
		return "launch template " + r.template.label()
	}
	return "no launch template"
}
