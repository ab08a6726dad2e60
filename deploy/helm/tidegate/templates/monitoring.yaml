{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tidegate
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tidegate.labelsWith" $monitoring.podMonitor.labels | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "tidegate.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: health, path: /metrics}
{{- end }}
{{- if $monitoring.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: tidegate
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tidegate.labelsWith" $monitoring.prometheusRule.labels | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | required "the chart lacks files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tidegate-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tidegate.labelsWith" $monitoring.dashboard.labels | nindent 4 }}
data:
  tidegate.json: |
    {{- .Files.Get "files/dashboard.json" | required "the chart lacks files/dashboard.json" | nindent 4 }}
{{- end }}
