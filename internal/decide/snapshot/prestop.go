package snapshot

import (
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// sleepCommand finds "sleep 15" or "/bin/sleep 2m" in a command or a script.
var sleepCommand = regexp.MustCompile(`(?:^|[\s;&/])sleep\s+(\d{1,6})(m?)`)

// PreStopSeconds returns for how long a container's preStop hook sleeps, or 0 if it does not say.
func PreStopSeconds(c corev1.Container) int64 {
	if c.Lifecycle == nil || c.Lifecycle.PreStop == nil {
		return 0
	}
	hook := c.Lifecycle.PreStop
	if hook.Sleep != nil {
		return hook.Sleep.Seconds
	}
	if hook.Exec == nil {
		return 0
	}
	match := sleepCommand.FindStringSubmatch(strings.Join(hook.Exec.Command, " "))
	if match == nil {
		return 0
	}
	seconds, _ := strconv.ParseInt(match[1], 10, 64) // The pattern allows only a few digits.
	if match[2] == "m" {
		seconds *= 60
	}
	return seconds
}

// trimLifecycle keeps only the length of a preStop hook's sleep.
func trimLifecycle(c corev1.Container) *corev1.Lifecycle {
	seconds := PreStopSeconds(c)
	if seconds == 0 {
		return nil
	}
	return &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: seconds}}}
}
