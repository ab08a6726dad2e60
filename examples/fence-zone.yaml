# yaml-language-server: $schema=../schemas/spec.schema.json
# Keep new pods out of a zone for four hours. Nothing is moved.
kind: EvacuateZone
zone: us-east-1c
mode: Fence
fenceFor: 4h
