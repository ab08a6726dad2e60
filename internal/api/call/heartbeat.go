package call

import "time"

const (
	// HeartbeatTimeout is how long the death of a worker holds up a step at work.
	HeartbeatTimeout = 15 * time.Second
	// RestingHeartbeatTimeout is the same for a step that has been paused for a while. Temporal Cloud bills each heartbeat.
	RestingHeartbeatTimeout = 90 * time.Second
)
