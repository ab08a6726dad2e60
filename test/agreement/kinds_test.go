//go:build long

package agreement_test

import (
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/workload"
)

// kind is a kind of workload. A cluster has at most one of each. It says nothing of what tidegate should do with it.
type kind struct {
	// name is that of its objects, up to their first dash.
	name   string
	create func(app)
	// mends are what its owner does about a pause. About any other, they delete the workload.
	mends mends
	// expendable is set if it is no downtime for it to have no ready pod, as for a Job.
	expendable bool
}

type mends map[status.Reason]func(app)

// kindOfObject finds the kind of an object such as pod/default/web-1.
func kindOfObject(object string) (kind, bool) {
	name, _, _ := strings.Cut(path.Base(object), "-")
	for _, k := range slices.Concat(smallKinds, fillingKinds) {
		if k.name == name {
			return k, true
		}
	}
	return kind{}, false
}

const drainRules = `
drain:
  rules:
    - {selector: app=runner, action: Wait}
    - {selector: app=debug, action: Evict}
    - {selector: app=sidekick, action: Stay}
    - {selector: app=client, order: 100}
`

const (
	startFirst   = "tidegate.dev/start-first"
	doNotDisrupt = "karpenter.sh/do-not-disrupt"
)

var (
	dropPDB = mends{status.PDBBlocked: app.deletePDB}
	finish  = mends{status.WorkInProgress: app.finish, status.DoNotDisrupt: app.finish, status.PDBBlocked: app.finish}
	unready = workload.Annotate(kubelet.Ready, "false")
)

// smallKinds ask for little CPU, so that all of a cluster's would fit on one node.
var smallKinds = []kind{
	// Deployments of several pods.
	{name: "plain", create: func(a app) { a.deployment(2) }},
	{name: "guarded", create: func(a app) { a.deployment(3, workload.SpreadZones()); a.maxUnavailable("1") }},
	{name: "apart", create: func(a app) { a.deployment(3, a.onePerNode()); a.minAvailable("2") }},
	{name: "hostspread", create: func(a app) { a.deployment(2*a.size, a.spreadOverHosts()); a.maxUnavailable("50%") }},
	{name: "pair", create: func(a app) {
		a.DeployOn(a.NodeNames()[1], workload.Deployment(a.name, 2, a.mountNewClaim()))
	}},
	{name: "critical", create: func(a app) { a.deployment(2, priority("system-cluster-critical")) }},
	{name: "client", create: func(a app) { a.deployment(2) }},

	// Deployments of one pod.
	{name: "lone", create: func(a app) { a.deployment(1) }},
	{name: "loose", create: func(a app) { a.deployment(1); a.maxUnavailable("1") }},
	{name: "tight", create: func(a app) { a.deployment(1); a.minAvailable("1") }, mends: dropPDB},
	{name: "askme", create: func(a app) { a.deployment(1); a.maxUnavailable("0") }, mends: dropPDB},
	{name: "optedin", create: func(a app) { a.deployment(1, workload.Annotate(startFirst, "true")); a.minAvailable("100%") }, mends: dropPDB},
	{name: "optedout", create: func(a app) { a.deployment(1, workload.Annotate(startFirst, "false")) }},
	{name: "recreate", create: func(a app) {
		a.loneWithStrategy(appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType})
	}},
	{name: "nosurge", create: func(a app) {
		a.loneWithStrategy(appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxSurge: new(intstr.FromInt(0)), MaxUnavailable: new(intstr.FromInt(1)),
		}})
	}},
	{name: "onedisk", create: func(a app) { a.deployment(1, a.mountNewClaim()) }},
	{name: "protected", create: func(a app) { a.deployment(1, workload.Annotate(doNotDisrupt, "true")) }, mends: mends{status.DoNotDisrupt: app.unprotect}},
	{name: "handlabel", create: app.needLabelSetByHand},

	// StatefulSets.
	{name: "single", create: func(a app) { a.Deploy(workload.StatefulSet(a.name, 1)) }},
	{name: "singletight", create: func(a app) { a.Deploy(workload.StatefulSet(a.name, 1)); a.minAvailable("1") }, mends: dropPDB},
	{name: "quorum", create: app.quorum},
	{name: "staged", create: app.stageOnDeleteUpgrade},

	// What was broken before.
	{name: "scanner", create: func(a app) { a.start(workload.DaemonSet(a.name, unready), a.size) }},
	{name: "crashing", create: func(a app) { a.start(workload.Deployment(a.name, 2, unready), 2); a.maxUnavailable("1") }, mends: dropPDB},
	{name: "unsynced", create: app.jobUnderPDBThatCannotSync, mends: dropPDB, expendable: true},

	// Pods that are meant to end, or that nothing would recreate.
	{name: "retried", create: func(a app) { a.Deploy(workload.Job(a.name)) }, expendable: true},
	{name: "once", create: func(a app) { a.jobWithoutRetry() }, mends: finish, expendable: true},
	{name: "build", create: func(a app) { a.jobWithoutRetry(workload.Annotate(doNotDisrupt, "true")) }, mends: finish, expendable: true},
	{name: "runner", create: func(a app) { a.Deploy(workload.Job(a.name)) }, mends: finish, expendable: true},
	{name: "bare", create: func(a app) { a.Deploy(workload.Pod(a.name)) }, expendable: true},
	{name: "debug", create: func(a app) { a.Referee.AllowEviction("default/" + a.name); a.Deploy(workload.Pod(a.name)) }, expendable: true},
	{name: "sidekick", create: func(a app) { a.Referee.AllowLeftBehind("default/" + a.name); a.Deploy(workload.Pod(a.name)) }, expendable: true},
}

// fillingKinds take most of the room that is left. A cluster has one at most, and gets it last.
var fillingKinds = []kind{
	{name: "large", create: func(a app) { a.deployment(a.size, workload.CPU("2100m")); a.maxUnavailable("1") }},
	{name: "placeholder", create: app.placeholders, expendable: true},
	{name: "backlog", create: app.backlog},
}

func priority(class string) workload.Option {
	return workload.Edit(func(pod *corev1.PodTemplateSpec) { pod.Spec.PriorityClassName = class })
}
