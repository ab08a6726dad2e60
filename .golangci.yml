version: "2"

run:
  build-tags: [long, bench]
  allow-parallel-runners: true

linters:
  default: none
  enable: [depguard, errcheck, errorlint, govet, ineffassign, misspell, revive, staticcheck, unused]
  exclusions:
    presets: [std-error-handling]
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
    # Imports point one way: starter, worker -> workflows -> activities -> packages with I/O -> pure packages.
    depguard:
      rules:
        below-commands:
          files: ["${base-path}/workflows/**", "${base-path}/activities/**", "!$test"]
          deny:
            - {pkg: github.com/tidegate/tidegate/starter, desc: only main imports the commands}
            - {pkg: github.com/tidegate/tidegate/worker, desc: only main imports the worker}
        below-workflows:
          files: ["${base-path}/activities/**", "!$test"]
          deny:
            - {pkg: github.com/tidegate/tidegate/workflows, desc: workflows call activities and never the reverse}
        internal:
          files: ["${base-path}/internal/**", "!$test"]
          deny:
            - {pkg: github.com/tidegate/tidegate/starter, desc: internal packages are the lowest layers}
            - {pkg: github.com/tidegate/tidegate/worker, desc: internal packages are the lowest layers}
            - {pkg: github.com/tidegate/tidegate/workflows, desc: internal packages are the lowest layers}
            - {pkg: github.com/tidegate/tidegate/activities, desc: internal packages are the lowest layers}
        pure:
          files:
            - ${base-path}/internal/spec/**
            - ${base-path}/internal/policy/**
            - ${base-path}/internal/input/**
            - ${base-path}/internal/status/**
            - ${base-path}/internal/snapshot/**
            - ${base-path}/internal/budget/**
            - ${base-path}/internal/evict/**
            - ${base-path}/internal/placement/**
            - ${base-path}/internal/plan/**
            - ${base-path}/internal/mark/**
            - ${base-path}/internal/hold/**
            - ${base-path}/internal/layout/**
            - ${base-path}/internal/steer/**
            - ${base-path}/internal/resize/**
            - ${base-path}/internal/data/*.go
            - ${base-path}/internal/text/**
            - ${base-path}/internal/pool/*.go
            - "!$test"
          # The longest match wins, so of our own packages only these can be imported.
          list-mode: lax
          allow:
            - github.com/tidegate/tidegate/internal/spec
            - github.com/tidegate/tidegate/internal/policy
            - github.com/tidegate/tidegate/internal/input
            - github.com/tidegate/tidegate/internal/status
            - github.com/tidegate/tidegate/internal/snapshot
            - github.com/tidegate/tidegate/internal/budget
            - github.com/tidegate/tidegate/internal/evict
            - github.com/tidegate/tidegate/internal/placement
            - github.com/tidegate/tidegate/internal/plan
            - github.com/tidegate/tidegate/internal/mark
            - github.com/tidegate/tidegate/internal/hold
            - github.com/tidegate/tidegate/internal/layout
            - github.com/tidegate/tidegate/internal/steer
            - github.com/tidegate/tidegate/internal/text
            - github.com/tidegate/tidegate/internal/pool$
            - github.com/tidegate/tidegate/internal/data$
          deny:
            - {pkg: github.com/tidegate/tidegate, desc: a pure package does no I/O}
            - {pkg: k8s.io/client-go, desc: a pure package does no I/O}
            - {pkg: go.temporal.io, desc: a pure package does no I/O}
            - {pkg: github.com/aws, desc: a pure package does no I/O}
        product:
          files: ["!${base-path}/lab/**", "!${base-path}/internal/lab/**", "!${base-path}/test/**", "!$test"]
          deny:
            - {pkg: github.com/tidegate/tidegate/internal/lab, desc: the lab is never linked into tidegate}
        referee:
          files: ["${base-path}/internal/lab/referee/**"]
          list-mode: lax
          allow: [github.com/tidegate/tidegate/internal/lab]
          deny:
            - {pkg: github.com/tidegate/tidegate, desc: the referee shares no code with what it judges}

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
