package proxy

import (
	"bytes"
	"net/http"
	"net/url"
	"strings"
)

// Write is a kind of request that changes the cluster or the cloud.
type Write string

// The writes to the API server. Mark is any patch of a node but a cordon.
const (
	Ledger   Write = "ledger"
	Mark     Write = "mark"
	Cordon   Write = "cordon"
	Eviction Write = "eviction"
	Scale    Write = "scale"
	// PodPatch takes a pod out of its ReplicaSet, or puts it back.
	PodPatch Write = "pod-patch"
)

// The writes to AWS, named after their actions.
const (
	Launch     Write = "LaunchInstances"
	Resize     Write = "SetDesiredCapacity"
	Terminate  Write = "TerminateInstanceInAutoScalingGroup"
	Tag        Write = "CreateOrUpdateTags"
	Protect    Write = "SetInstanceProtection"
	ProtectNew Write = "UpdateAutoScalingGroup"
	Suspend    Write = "SuspendProcesses"
	Resume     Write = "ResumeProcesses"
	Untag      Write = "DeleteTags"
)

// ToAWS reports whether the write goes to AWS, whose calls carry no precondition.
func (w Write) ToAWS() bool {
	switch w {
	case Launch, Resize, Terminate, Tag, Suspend, Resume, Untag, Protect, ProtectNew:
		return true
	default:
		return false
	}
}

// classify returns "" for a request that is none of the writes, such as a dry run.
func classify(r *http.Request, body []byte) Write {
	path := r.URL.Path
	switch {
	case r.URL.Query().Has("dryRun"):
		return ""
	case strings.Contains(path, "/configmaps"):
		return Ledger
	case strings.HasPrefix(path, "/api/v1/nodes/") && bytes.Contains(body, []byte(`"unschedulable":true`)):
		return Cordon
	case strings.HasPrefix(path, "/api/v1/nodes/"):
		return Mark
	// A dry run's options hold the word All. Protobuf puts its length before it, and JSON a quote.
	case strings.HasSuffix(path, "/eviction") && !bytes.Contains(body, []byte("\x03All")) && !bytes.Contains(body, []byte(`"All"`)):
		return Eviction
	case strings.HasSuffix(path, "/scale"):
		return Scale
	case r.Method == http.MethodPatch && strings.Contains(path, "/pods/"):
		return PodPatch
	}
	form, _ := url.ParseQuery(string(body)) // What is no form has no action.
	if action := Write(form.Get("Action")); action.ToAWS() {
		return action
	}
	return ""
}
