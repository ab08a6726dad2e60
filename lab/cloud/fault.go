package cloud

import (
	"fmt"
	"net/http"
	"time"
)

// Fault is a way in which a call goes wrong.
type Fault string

// The faults that Inject knows.
const (
	// LostReply carries the call out, then drops the connection.
	LostReply Fault = "LostReply"
	// Throttled, Failing (a 500) and Denied answer with an error and change nothing.
	Throttled Fault = "Throttled"
	Failing   Fault = "Failing"
	Denied    Fault = "Denied"
	// Busy answers with the error that the action has for other work in progress, and changes nothing.
	Busy Fault = "Busy"
	// Undecided carries LaunchInstances out and answers with the client token alone, as after a timeout
	// inside AWS. Other actions ignore it.
	Undecided Fault = "Undecided"
)

const (
	// AnyAction makes Inject apply to every action.
	AnyAction = ""
	// Always makes Inject apply until it is replaced, or until Heal.
	Always = -1
)

type injection struct {
	fault Fault
	left  int
}

type faults struct {
	injected           map[string]injection
	noCapacity, outage map[string]bool
	// autoscalers are by group.
	autoscalers map[string]*staleAutoscaler
}

func noFaults() faults {
	return faults{injected: map[string]injection{}, noCapacity: map[string]bool{}, outage: map[string]bool{}, autoscalers: map[string]*staleAutoscaler{}}
}

// Inject makes the next calls of an action, such as LaunchInstances, go wrong. It replaces the action's
// earlier fault, so zero calls clears that. The SDK's own retries count as calls.
func (c *Cloud) Inject(fault Fault, action string, calls int) error {
	if _, ok := operations[action]; !ok && action != AnyAction {
		return fmt.Errorf("inject %s: the lab serves no action %q", fault, action)
	}
	c.change(func() { c.faults.injected[action] = injection{fault, calls} })
	return nil
}

// SetNoCapacity makes launches in a zone fail for want of capacity, or work again.
func (c *Cloud) SetNoCapacity(zone string, on bool) {
	c.change(func() { c.faults.noCapacity[zone] = on })
}

// NoCapacity reports whether launches in a zone fail for want of capacity.
func (c *Cloud) NoCapacity(zone string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.faults.noCapacity[zone]
}

// SetOutage starts or ends an outage. Launches in the zone fail, and so does any DescribeInstances that
// names an instance there or names none. The zone's instances keep their State.
func (c *Cloud) SetOutage(zone string, on bool) {
	c.change(func() { c.faults.outage[zone], c.dirty = on, true })
}

// Outage reports whether a zone is out.
func (c *Cloud) Outage(zone string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.faults.outage[zone]
}

// ExpireTokens forgets every client token, as if Config.TokenLife had passed.
func (c *Cloud) ExpireTokens() {
	c.change(func() { clear(c.tokens) })
}

// Heal ends every injected fault, shortage, outage, shift and stale autoscaler.
func (c *Cloud) Heal() {
	c.change(func() { c.faults, c.shifts, c.dirty = noFaults(), nil, true })
}

// take uses up the fault, if any, that this call meets.
func (f faults) take(action string) Fault {
	for _, key := range []string{action, AnyAction} {
		if in := f.injected[key]; in.left != 0 {
			f.injected[key] = injection{in.fault, max(in.left-1, Always)}
			return in.fault
		}
	}
	return ""
}

func (f faults) launchError(zone, instanceType string) *apiError {
	switch {
	case f.outage[zone]:
		return &apiError{http.StatusServiceUnavailable, "Unavailable", fmt.Sprintf("The Availability Zone %s is currently unavailable.", zone)}
	case f.noCapacity[zone]:
		return &apiError{http.StatusInternalServerError, "InsufficientInstanceCapacity",
			fmt.Sprintf("We currently do not have sufficient %s capacity in the Availability Zone you requested (%s).", instanceType, zone)}
	}
	return nil
}

// Call is one request that reached the endpoint.
type Call struct {
	At     time.Time
	Action string
	// Error is the code that was answered, or "".
	Error string
	Fault Fault
	// SetsSize says that the request named a desired capacity.
	SetsSize bool
}

const maxCalls = 100_000

// Calls returns the latest 100,000 requests for an action, or for AnyAction, oldest first.
func (c *Cloud) Calls(action string) []Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	var calls []Call
	for _, call := range c.calls {
		if action == AnyAction || call.Action == action {
			calls = append(calls, call)
		}
	}
	return calls
}
