// Package deploy holds the manifests that install tidegate in a cluster.
package deploy

import _ "embed" // for go:embed

// RBAC is rbac.yaml: the worker's namespace, its ServiceAccount and every permission that it holds.
//
//go:embed rbac.yaml
var RBAC string
