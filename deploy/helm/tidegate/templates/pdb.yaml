# The workers drain their own nodes too. If they evicted the last of them and its successor found no room, nobody would
# be left to make room. So this is minAvailable, which holds for a lone worker too.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tidegate
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tidegate.labels" . | nindent 4 }}
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tidegate.labels" . | nindent 6 }}
