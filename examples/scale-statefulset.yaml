# yaml-language-server: $schema=../schemas/spec.schema.json
# Shrink a StatefulSet, and offer to move members if that would leave its zones uneven.
kind: ScaleStatefulSets
namespace: search
sets:
  - {name: data, replicas: 6}
dataService: logs # from policy.yaml
rebalance: true
