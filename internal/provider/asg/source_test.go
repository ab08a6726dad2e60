package asg

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/pool"
)

func TestAnInstancesSourceIsNamedAsItsGroupsIs(t *testing.T) {
	recipes := []recipe{{template: templateRef{"lt-1", "web", "3"}, image: "ami-new"}, {template: templateRef{"lt-1", "web", "3"}, image: "ami-new", instanceType: "c5.large"}}
	current := pool.Source{Template: "version 3 of launch template web", Image: "ami-new"}
	instance := func(version string) types.Instance {
		return types.Instance{LaunchTemplate: &types.LaunchTemplateSpecification{LaunchTemplateId: new("lt-1"), Version: &version}}
	}

	assert.Equal(t, []pool.Source{current}, sources(recipes))
	assert.Equal(t, current, sourceOf(instance("3"), "ami-new", recipes))
	assert.Equal(t, current, sourceOf(instance("$Latest"), "ami-new", recipes))
	assert.Equal(t, "version 2 of launch template web with image ami-old", sourceOf(instance("2"), "ami-old", recipes).String())
	assert.Equal(t, "launch configuration old", sourceOf(types.Instance{LaunchConfigurationName: new("old")}, "", recipes).String())
}
