apiVersion: v2
name: tidegate
description: Workers that change a Kubernetes cluster's capacity safely, as Temporal workflows
type: application
version: 0.1.0
# The ValidatingAdmissionPolicy needs this, as do the webhook's matchConditions and its preStop sleep.
kubeVersion: ">=1.30.0-0"
