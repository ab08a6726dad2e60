{{- $tls := .Values.temporal.tls | default dict }}
{{- $mounts := .Values.extraVolumeMounts | default list }}
{{- $volumes := .Values.extraVolumes | default list }}
{{- range $name, $secret := dict "temporal-client" $tls.clientSecret "temporal-ca" $tls.caSecret }}
{{- if $secret }}
{{- $mounts = append $mounts (dict "name" $name "mountPath" (print "/etc/tidegate/" $name) "readOnly" true) }}
{{- $volumes = append $volumes (dict "name" $name "secret" (dict "secretName" $secret "defaultMode" 0440)) }}
{{- end }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tidegate
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tidegate.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  # A release that cannot start, or cannot reach Temporal, takes no working pod away.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "tidegate.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tidegate.labelsWith" .Values.podLabels | nindent 8 }}
      annotations:
        # A pod gets its IAM role when it is created, so a new role needs new pods.
        checksum/account: {{ list .Values.aws.roleArn .Values.serviceAccountAnnotations | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: tidegate
      # Services named tidegate-… or temporal-… would add variables with the prefixes of our settings.
      enableServiceLinks: false
      # Each of a worker's two task queues gets 20 seconds to record the calls that are under way.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: {{ include "tidegate.image" .Values.image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [worker]
          env:
            {{- include "tidegate.env" . | nindent 12 }}
          ports:
            - {name: health, containerPort: 8080}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if .Values.webhook.enabled }}
          # The API server may call a pod for a moment after its deletion, and would admit pods unsteered.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $mounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $volumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
