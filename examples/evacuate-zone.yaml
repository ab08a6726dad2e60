# yaml-language-server: $schema=../schemas/spec.schema.json
# Move what can move out of a zone, and keep it closed until the restore signal.
kind: EvacuateZone
zone: us-east-1c
respread: true
budget:
  maxDisrupted: 30%
