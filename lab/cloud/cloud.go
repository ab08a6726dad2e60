// Package cloud is the lab's stand-in for AWS: one http.Handler that answers the real SDK and CLI for
// Auto Scaling, EC2, SSM, EKS and zonal shift. Where AWS leaves a behaviour open, it takes the reading
// that is worse for a caller. It knows nothing of Kubernetes.
package cloud

import (
	"cmp"
	"sync"
	"time"
)

// The one region and account, and the only resource that zonal shift knows.
const (
	Region     = "us-east-1"
	ClusterARN = "arn:aws:eks:" + Region + ":" + account + ":cluster/lab"

	account = "000000000000"
	tick    = 50 * time.Millisecond
)

// zoneIDs is deliberately out of order, as it is in real accounts.
var zoneIDs = map[string]string{
	"us-east-1a": "use1-az4", "us-east-1b": "use1-az6", "us-east-1c": "use1-az1",
	"us-east-1d": "use1-az2", "us-east-1e": "use1-az3", "us-east-1f": "use1-az5",
}

// ZoneID returns the ID of us-east-1a to us-east-1f, and "" for any other name.
func ZoneID(zone string) string { return zoneIDs[zone] }

// Env returns the variables, as KEY=VALUE, that confine an AWS client to the Cloud served at url.
func Env(url string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + url, "AWS_REGION=" + Region, "AWS_DEFAULT_REGION=" + Region,
		"AWS_ACCESS_KEY_ID=lab", "AWS_SECRET_ACCESS_KEY=lab", "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=/dev/null", "AWS_SHARED_CREDENTIALS_FILE=/dev/null",
	}
}

// Config sets the Cloud's pace. The zero value is usable.
type Config struct {
	// InitialAge is how long ago the instances that a group begins with were launched.
	InitialAge time.Duration
	// Lag is how far describes of groups and instances trail the truth. The Go API never lags.
	Lag time.Duration
	// Pending is the time from launch to Running, and Shutdown from termination to gone. Default 100ms each.
	Pending, Shutdown time.Duration
	// RebalanceAfter is how long zones may differ by more than one before AZRebalance acts. Default 3s.
	RebalanceAfter time.Duration
	// TokenLife is how long LaunchInstances remembers a client token. Default 8h.
	TokenLife time.Duration
}

// Cloud is one region of one account. Its methods are safe for concurrent use.
type Cloud struct {
	stop func()

	// turn spans a change and its observers, so they see events in order and may still read under mu.
	turn sync.Mutex

	mu         sync.Mutex
	config     Config
	now        time.Time // of the change in progress
	serial     int
	groups     map[string]*group
	instances  map[string]*instance
	templates  map[string]*template
	parameters map[string]string
	tokens     map[string]launchRecord
	shifts     []Shift
	faults     faults
	calls      []Call
	observers  []func(Event)
	events     []Event
	dirty      bool
	changed    chan struct{}
}

// New starts an empty Cloud. The caller serves it, on loopback, and closes it.
func New(config Config) *Cloud {
	config.Pending = cmp.Or(config.Pending, 100*time.Millisecond)
	config.Shutdown = cmp.Or(config.Shutdown, 100*time.Millisecond)
	config.RebalanceAfter = cmp.Or(config.RebalanceAfter, 3*time.Second)
	config.TokenLife = cmp.Or(config.TokenLife, 8*time.Hour)
	c := &Cloud{
		config:     config,
		groups:     map[string]*group{},
		instances:  map[string]*instance{},
		templates:  map[string]*template{},
		parameters: map[string]string{},
		tokens:     map[string]launchRecord{},
		faults:     noFaults(),
		changed:    make(chan struct{}),
	}
	quit, done := make(chan struct{}), make(chan struct{})
	c.stop = sync.OnceFunc(func() { close(quit); <-done })
	go func() {
		defer close(done)
		ticker := time.NewTicker(tick)
		defer ticker.Stop()
		for {
			select {
			case <-quit:
				return
			case <-ticker.C:
				c.change(c.step)
			}
		}
	}()
	return c
}

// Close stops the groups from acting by themselves. It may be called more than once.
func (c *Cloud) Close() { c.stop() }

// Changed returns a channel that is closed at the next change to an instance, a group, an outage or a
// shift. Take the channel before reading, so that no change is missed.
func (c *Cloud) Changed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed
}

// Observe calls f for each later Event, in order, before the API replies and before Changed fires.
// f may read the Cloud, but must not change it or call its endpoint.
func (c *Cloud) Observe(f func(Event)) {
	c.change(func() { c.observers = append(c.observers, f) })
}

// SetLag changes Config.Lag.
func (c *Cloud) SetLag(lag time.Duration) {
	c.change(func() { c.config.Lag = lag })
}

// change runs f under the lock, then tells observers and watchers what it did.
func (c *Cloud) change(f func()) {
	c.turn.Lock()
	defer c.turn.Unlock()

	c.mu.Lock()
	c.now = time.Now()
	f()
	events, observers, dirty := c.events, c.observers, c.dirty
	c.events, c.dirty = nil, false
	c.mu.Unlock()

	for _, event := range events {
		for _, observe := range observers {
			observe(event)
		}
	}
	if dirty {
		c.mu.Lock()
		defer c.mu.Unlock()
		close(c.changed)
		c.changed = make(chan struct{})
	}
}

// try is change for an f that can fail.
func (c *Cloud) try(f func() error) (err error) {
	c.change(func() { err = f() })
	return err
}

// horizon is the moment that describes show.
func (c *Cloud) horizon() time.Time { return c.now.Add(-c.config.Lag) }

func (c *Cloud) nextSerial() int {
	c.serial++
	return c.serial
}
