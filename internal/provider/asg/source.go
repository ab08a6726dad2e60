package asg

import (
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/tidegate/tidegate/internal/api/pool"
)

func (r recipe) poolSource() pool.Source {
	if r.template.label() == "" {
		return pool.Source{Template: r.source(), Image: r.image}
	}
	return pool.Source{Template: "version " + r.template.version + " of " + r.source(), Image: r.image}
}

// sources returns what a group would launch from now.
func sources(recipes []recipe) []pool.Source {
	var all []pool.Source
	for _, r := range recipes {
		if s := r.poolSource(); !slices.Contains(all, s) {
			all = append(all, s)
		}
	}
	return all
}

// sourceOf returns what an instance was launched from, named as sources names it. image is empty if EC2 has not answered.
func sourceOf(i types.Instance, image string, recipes []recipe) pool.Source {
	own := recipe{configuration: aws.ToString(i.LaunchConfigurationName), template: refOf(i.LaunchTemplate), image: image}
	for _, r := range recipes {
		if i.LaunchTemplate == nil || !own.template.sameTemplate(r.template) {
			continue
		}
		own.template.name = r.template.name
		if strings.HasPrefix(own.template.version, "$") && r.difference(i, image) == "" {
			own.template.version = r.template.version
		}
	}
	return own.poolSource()
}
