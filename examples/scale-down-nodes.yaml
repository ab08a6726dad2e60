# yaml-language-server: $schema=../schemas/spec.schema.json
# Shrink a group to six nodes, keeping its zones even.
kind: ScaleDownNodes
pools: [asg/web]
to: 6
