# yaml-language-server: $schema=../schemas/spec.schema.json
# Roll a group onto its new image. Replacements boot while earlier nodes drain.
kind: ReplaceNodes
pools: [asg/web]
budget:
  maxDisrupted: 10%
  maxSurge: 20%
