{{/*
Objects have fixed names. A second release would keep a second ledger, and neither would count the other's nodes against
a budget, so it is meant to collide with the first.
*/}}
{{- define "tidegate.labels" -}}
app.kubernetes.io/name: tidegate
{{- end }}

{{/* The argument's labels, and ours, which win. */}}
{{- define "tidegate.labelsWith" -}}
{{ merge (include "tidegate.labels" . | fromYaml) (. | default dict) | toYaml }}
{{- end }}

{{- define "tidegate.image" -}}
{{- $repository := required "set image.repository: no image is published, so push one to your registry with make image REPOSITORY=HOST/NAME" .repository }}
{{- if .digest }}
{{- $repository }}@{{ .digest }}
{{- else }}
{{- $repository }}:{{ required "set image.tag or image.digest to that of the image that you pushed" .tag }}
{{- end }}
{{- end }}

{{/* Nine tenths of the memory limit, so that Go collects garbage harder before the kernel kills the worker. */}}
{{- define "tidegate.goMemLimit" -}}
{{- with dig "limits" "memory" "" (.Values.resources | default dict) }}
{{- $limit := toString . }}
{{- $number := regexFind "^[0-9]+(\\.[0-9]+)?([eE]\\+?[0-9]+)?" $limit }}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $unit := get $units (trimPrefix $number $limit) }}
{{- if not (and $number $unit) }}
{{- fail (printf "resources.limits.memory is %q, and must be a size such as 512Mi or 2Gi" $limit) }}
{{- end }}
{{- divf (mulf $number $unit 0.9) 1048576 | floor | int64 }}MiB
{{- end }}
{{- end }}

{{/* The worker's variables. One in extraEnv takes the place of ours, as server-side apply refuses a name that repeats. */}}
{{- define "tidegate.env" -}}
{{- $temporal := .Values.temporal }}
{{- $tls := $temporal.tls | default dict }}
{{- $values := dict
  "AWS_REGION" .Values.aws.region
  "GOMEMLIMIT" (include "tidegate.goMemLimit" .)
  "TEMPORAL_ADDRESS" (required "set temporal.address to your Temporal frontend's HOST:PORT" $temporal.address)
  "TEMPORAL_NAMESPACE" $temporal.namespace
  "TEMPORAL_TLS" (and $tls.enabled "true")
  "TEMPORAL_TLS_CLIENT_CERT_PATH" (and $tls.clientSecret "/etc/tidegate/temporal-client/tls.crt")
  "TEMPORAL_TLS_CLIENT_KEY_PATH" (and $tls.clientSecret "/etc/tidegate/temporal-client/tls.key")
  "TEMPORAL_TLS_SERVER_CA_CERT_PATH" (and $tls.caSecret "/etc/tidegate/temporal-ca/ca.crt")
  "TEMPORAL_TLS_SERVER_NAME" $tls.serverName
  "TIDEGATE_CLUSTER_ARN" .Values.aws.clusterArn
  "TIDEGATE_HEALTH_ADDRESS" ":8080"
  "TIDEGATE_LOG_LEVEL" .Values.logLevel
  "TIDEGATE_NAMESPACE" .Release.Namespace
  "TIDEGATE_TASK_QUEUE" $temporal.taskQueue
  "TIDEGATE_WEBHOOK_ADDRESS" (and .Values.webhook.enabled ":9443") }}
{{- $ours := dict }}
{{- range $name, $value := $values }}
{{- if $value }}
{{- $_ := set $ours $name (dict "name" $name "value" $value) }}
{{- end }}
{{- end }}
{{- with $temporal.apiKeySecret }}
{{- $_ := set $ours "TEMPORAL_API_KEY" (dict "name" "TEMPORAL_API_KEY" "valueFrom" (dict "secretKeyRef" (dict "name" . "key" "apiKey"))) }}
{{- end }}
{{- range .Values.extraEnv }}
{{- $_ := unset $ours .name }}
{{- end }}
{{- $env := list }}
{{- range $ours }}
{{- $env = append $env . }}
{{- end }}
{{- concat $env (.Values.extraEnv | default list) | toYaml }}
{{- end }}

{{/* The argument as one word of a shell command. */}}
{{- define "tidegate.shell" -}}
{{ replace "'" "'\\''" . | squote }}
{{- end }}
