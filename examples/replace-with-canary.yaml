# yaml-language-server: $schema=../schemas/spec.schema.json
# Replace one node, watch it, and wait for a person. Then go on, one zone at a time.
kind: ReplaceNodes
pools: [asg/web]
expectWork: true
canary:
  nodes: 1
  soak: 10m
  approval: true
budget:
  maxDisrupted: 2
  maxZones: 1
reason: kernel upgrade
