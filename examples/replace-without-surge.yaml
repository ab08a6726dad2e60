# yaml-language-server: $schema=../schemas/spec.schema.json
# For a pool that cannot grow: drain a node, terminate it, and let the pool refill.
kind: ReplaceNodes
pools: [asg/web]
strategy: TerminateOnly
budget:
  maxDisrupted: 1
