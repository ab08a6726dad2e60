//go:build long

package placement_test

import "testing"

func TestAThousandVerdictsAgreeWithTheScheduler(t *testing.T) {
	compareWithScheduler(t, 0, 1000/verdictsPerCluster)
}
