package proc

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"time"
)

// Ports come from below the ephemeral ranges of Linux and macOS, so that no outgoing connection
// takes one while its server is starting or restarting.
const (
	firstPort = 20000
	portCount = 10000
)

// Ports is a set of reserved loopback ports. The zero value is empty and ready to use.
type Ports struct {
	locks []net.PacketConn
}

// reserve finds a free TCP port. Its lock is the UDP port of the same number: every process on the
// machine sees it, and the kernel frees it however this one ends.
func (p *Ports) reserve() (Port, error) {
	var err error
	for range 100 {
		port := Port(firstPort + rand.IntN(portCount))
		var lock net.PacketConn
		if lock, err = net.ListenPacket("udp", port.Address()); err != nil {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", port.Address()); err != nil {
			lock.Close()
			continue
		}
		listener.Close()
		p.locks = append(p.locks, lock)
		return port, nil
	}
	return 0, fmt.Errorf("reserve a loopback port: %w", err)
}

// Reserve sets each argument to a free port that no other lab will be given until Release.
func (p *Ports) Reserve(ports ...*Port) (err error) {
	for _, port := range ports {
		if *port, err = p.reserve(); err != nil {
			return err
		}
	}
	return nil
}

// Release gives up every port of the set.
func (p *Ports) Release() {
	for _, lock := range p.locks {
		lock.Close()
	}
	p.locks = nil
}

// Port is a TCP port on 127.0.0.1.
type Port int

// String returns the number.
func (p Port) String() string { return strconv.Itoa(int(p)) }

// Address returns the port as host:port.
func (p Port) Address() string { return "127.0.0.1:" + p.String() }

// Server is an HTTP server inside the lab's own process.
type Server struct {
	// URL is where it listens, without a final slash.
	URL    string
	server *http.Server
}

// Serve serves handler on a free loopback port.
func Serve(handler http.Handler) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listen on loopback: %w", err)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // returns on Close
	return &Server{URL: "http://" + listener.Addr().String(), server: server}, nil
}

// Close stops the server and drops its connections.
func (s *Server) Close() { _ = s.server.Close() }
