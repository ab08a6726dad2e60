# yaml-language-server: $schema=../schemas/spec.schema.json
# Replace one node, watch it, and wait for a person. Then do a quarter, and then the rest, one zone at a time.
# Until a stage has passed, an abort returns its pods to their old nodes.
kind: ReplaceNodes
pools: [asg/web]
expectWork: true
canary:
  - {nodes: 1, soak: 10m, approval: true}
  - {nodes: 25%, soak: 30m}
budget:
  maxDisrupted: 2
  maxSurge: 25%
  maxZones: 1
reason: kernel upgrade
