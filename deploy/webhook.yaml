# Made from helm/tidegate/templates/webhook.yaml by make manifests. Do not edit.
# The optional webhook, which workers serve when TIDEGATE_WEBHOOK_ADDRESS is :9443.
apiVersion: v1
kind: Service
metadata:
  name: tidegate-webhook
  namespace: "tidegate"
spec:
  selector:
    app.kubernetes.io/name: tidegate
  ports:
    - {name: webhook, port: 443, targetPort: 9443}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: tidegate
# The workers fill in each caBundle. An upgrade leaves it alone as long as it is not named here, not even as empty.
webhooks:
  - name: pods.tidegate.dev
    clientConfig:
      service: {namespace: "tidegate", name: tidegate-webhook}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["tidegate"]}
    # No other pod ever waits for a worker.
    matchConditions:
      - name: may-need-steering
        expression: >-
          has(object.spec.topologySpreadConstraints) &&
          object.spec.topologySpreadConstraints.exists(c, c.whenUnsatisfiable == 'DoNotSchedule') ||
          has(object.metadata.ownerReferences) &&
          object.metadata.ownerReferences.exists(o, o.kind == 'StatefulSet')
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
  # A rollout tests the way from the API server to a worker with a dry run of one labelled ConfigMap, so that workers
  # need no right to create pods. Fail makes the API server say what is wrong.
  - name: probe.tidegate.dev
    clientConfig:
      service: {namespace: "tidegate", name: tidegate-webhook}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps], scope: Namespaced}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: "tidegate"
    objectSelector:
      matchLabels: {tidegate.dev/probe: "true"}
    failurePolicy: Fail
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
