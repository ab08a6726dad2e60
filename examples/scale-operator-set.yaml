# yaml-language-server: $schema=../schemas/spec.schema.json
# Resize an Elasticsearch node set through its operator, which moves the data.
kind: ScaleStatefulSets
namespace: search
sets:
  - {name: elasticsearch/logs/hot, replicas: 3}
