# yaml-language-server: $schema=../schemas/spec.schema.json
# Move a search cluster from one set to another, with at most one extra pod.
kind: ScaleStatefulSets
namespace: search
sets:
  - {name: data, replicas: 0}
  - {name: data-v2, replicas: 3}
  - {name: master, replicas: 3, quorum: true}
budget:
  maxSurge: 1
  maxUnavailable: 1
dataService: logs # from policy.yaml
