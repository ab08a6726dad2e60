package labtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/klog/v2"

	"github.com/tidegate/tidegate/lab/devserver"
	"github.com/tidegate/tidegate/lab/plane"
	"github.com/tidegate/tidegate/lab/proc"
)

// planeCount is how many tests of one process run at once. They mostly wait, so it exceeds the cores
// of a small machine.
const planeCount = 4

// shared is what the tests of one process have in common. Each part starts on first use.
type shared struct {
	dir, tools string
	serial     atomic.Int64
	// turns holds a token for each test that is running.
	turns chan struct{}
	// idle holds the planes that have been reset.
	idle     chan *plane.Plane
	temporal func() (*devserver.Server, error)
	build    func() error
	stop     func()
}

var process *shared

// Main runs a package's tests and then stops what they shared. Call it from TestMain.
func Main(m *testing.M) {
	var err error
	if process, err = newShared(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer process.close()
	// Informers complain whenever a test stops the API server.
	klog.SetLogger(klog.Logger{})
	m.Run()
}

func newShared() (*shared, error) {
	tools, err := proc.FindTools(".")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "tidegate-labtest-")
	if err != nil {
		return nil, fmt.Errorf("create the tests' directory: %w", err)
	}
	s := &shared{dir: dir, tools: tools, turns: make(chan struct{}, planeCount), idle: make(chan *plane.Plane, planeCount), stop: func() {}}
	s.build = sync.OnceValue(s.goBuild)
	s.temporal = sync.OnceValues(func() (*devserver.Server, error) {
		server, err := devserver.Start(context.Background(), filepath.Join(dir, "temporal"), tools)
		if err == nil {
			s.stop = server.Close
		}
		return server, err
	})
	return s, nil
}

func (s *shared) program() string { return proc.InCheckout(s.tools, "bin/tidegate") }

// goBuild costs little after make build, as go leaves a program alone that is up to date.
func (s *shared) goBuild() error {
	build := exec.Command("go", "build", "-o", s.program(), ".")
	build.Dir = proc.InCheckout(s.tools, ".")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build tidegate: %w\n%s", err, output)
	}
	return nil
}

// name returns one that no other test of this process has.
func (s *shared) name(kind string) string { return fmt.Sprintf("%s-%d", kind, s.serial.Add(1)) }

// acquire waits for a turn and returns a clean plane, which the caller must release.
func (s *shared) acquire() (*plane.Plane, error) {
	s.turns <- struct{}{}
	select {
	case p := <-s.idle:
		return p, nil
	default:
	}
	p, err := plane.Start(context.Background(), filepath.Join(s.dir, s.name("plane")), s.tools)
	if err != nil {
		<-s.turns
	}
	return p, err
}

func (s *shared) release(p *plane.Plane) error {
	defer func() { <-s.turns }()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	if err := p.Reset(ctx); err != nil {
		p.Close()
		return err
	}
	s.idle <- p
	return nil
}

func (s *shared) close() {
	for len(s.idle) > 0 {
		(<-s.idle).Close()
	}
	s.stop()
	_ = os.RemoveAll(s.dir) // at worst it stays in the temporary directory
}
