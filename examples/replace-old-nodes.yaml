# yaml-language-server: $schema=../schemas/spec.schema.json
# Replace every node of a Karpenter NodePool that is over 30 days old, drifted or not.
kind: ReplaceNodes
pools: [nodepool/web]
select: All
olderThan: 30d
