{{- with .Values.policy -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: tidegate-policy
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "tidegate.labels" $ | nindent 4 }}
data:
  policy.yaml: |
    {{- toYaml . | nindent 4 }}
{{- end }}
