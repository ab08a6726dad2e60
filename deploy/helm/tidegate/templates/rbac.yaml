{{- /* After a change here, run make manifests. */}}
{{- $annotations := deepCopy (.Values.serviceAccountAnnotations | default dict) }}
{{- with .Values.aws.roleArn }}
{{- $_ := set $annotations "eks.amazonaws.com/role-arn" . }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tidegate
  namespace: {{ .Release.Namespace | quote }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tidegate
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, services]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, volumeattachments]
    verbs: [get, list, watch]
  # Cordons, taints and ownership marks.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  # A draining node reports no room for some seconds, so that pods which tolerate every taint do not come back.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # The force signal, and pods left on an instance that is off.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Karpenter's pools. Rules for kinds that a cluster lacks do no harm.
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [get, list]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [get, list, watch, create, patch, delete]
  # Only an event says why Karpenter gave up on a NodeClaim.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # The size of a pod's custom owner. ScaleStatefulSets also sets that of a set or of its owner.
  - apiGroups: ["*"]
    resources: ["*/scale"]
    verbs: [get, patch]
  # ScaleStatefulSets: what an owner's size means, and whether an autoscaler sets it too.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  - apiGroups: [solr.apache.org]
    resources: [solrclouds]
    verbs: [get]
  - apiGroups: [elasticsearch.k8s.elastic.co]
    resources: [elasticsearches]
    verbs: [get, patch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  # rebalance retains a member's volume, and then deletes its claim.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [delete]
  # Whether the webhook is installed, and its caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [tidegate]
    verbs: [get{{ if .Values.webhook.enabled }}, list, watch, patch{{ end }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tidegate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tidegate}
subjects:
  - kind: ServiceAccount
    name: tidegate
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tidegate
  namespace: {{ .Release.Namespace | quote }}
rules:
  # The ledger and the policy.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update]
  # The credentials of data services.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  {{- if .Values.webhook.enabled }}
  # The webhook's certificates. RBAC cannot limit create to a name.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [tidegate-webhook]
    verbs: [list, watch, update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tidegate
  namespace: {{ .Release.Namespace | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tidegate}
subjects:
  - kind: ServiceAccount
    name: tidegate
    namespace: {{ .Release.Namespace | quote }}
