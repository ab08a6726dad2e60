package labtest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/lab/proc"
)

// ClosedAddress returns a loopback address that refuses connections until the test ends. A port that is merely
// closed again could go to another test's server.
func ClosedAddress(t testing.TB) string {
	var ports proc.Ports
	var port proc.Port
	require.NoError(t, ports.Reserve(&port))
	t.Cleanup(ports.Release)
	return port.Address()
}
