package referee_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/labtest"
)

func TestProtectionThatTheOwnerDidNotSetIsALeftover(t *testing.T) {
	a := newActor(t, labtest.Options{})
	require.NoError(t, a.Cloud.SetProtected(a.Cloud.Instances()[0].ID, true))
	a.RequireClean()

	require.NoError(t, a.Cloud.Update(lab.DefaultGroup, func(g *cloud.Group) { g.ProtectNew = true }))
	a.launch(lab.ZoneA)

	assert.Equal(t, []string{
		"group web has a desired capacity of 4, and had 3",
		"group web protects new instances from scale-in: true, and had false",
		"instance " + a.Cloud.Instances()[3].ID + " is still protected from scale-in",
	}, a.Leftovers())
}
