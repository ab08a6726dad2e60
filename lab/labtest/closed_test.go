package labtest_test

import (
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/lab/labtest"
)

func TestAClosedAddressStaysReservedAndRefuses(t *testing.T) {
	address := labtest.ClosedAddress(t)
	_, err := net.Dial("tcp", address)
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)
	_, err = net.ListenPacket("udp", address)
	assert.ErrorIs(t, err, syscall.EADDRINUSE, "the lock that keeps other labs off the port")
}
