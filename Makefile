# The programs that the lab and the linter run, all from conda-forge.
PACKAGES := temporalio-cli=1.7.0 kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 \
	golangci-lint=2.12.2 kubernetes-helm=4.2.0 prometheus=2.34.0 actionlint=1.7.12 docker-compose=5.5.1
TOOLS := $(CURDIR)/.tools
# Only the command line overrides this: GitHub's runners have a variable CONDA that names a directory.
CONDA := $(firstword $(foreach program,micromamba mamba conda,$(shell command -v $(program))))

# $(call provide,DIR,SPECS) is the command that installs those packages there, or a no-op if it has them all.
# DIR is relative to the checkout, because wildcard would split the checkout's path at a space.
provide = $(if $(strip $(call absent,$(1),$(2))),$(call conda_install,$(1),$(2)),@:)
# An environment keeps one record for each installed package, named after its version.
absent = $(foreach package,$(2),$(if $(wildcard $(1)/conda-meta/$(subst =,-,$(package))-*.json),,$(package)))
conda_install = "$(or $(CONDA),$(error $(NO_CONDA)))" $(if $(wildcard $(1)/conda-meta),install,create) --yes --quiet \
	--prefix "$(CURDIR)/$(1)" --override-channels --channel conda-forge $(2)
NO_CONDA = make $@ needs micromamba, mamba or conda on PATH; see https://mamba.readthedocs.io to install micromamba

# Every target builds as a release does, so they all share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath $(filter-out -trimpath,$(GOFLAGS))

.PHONY: build chaos demo fuzz race tools test test-long lint golangci-lint

build:
	go build -o bin/tidegate .
	go build -o bin/tidegate-lab ./lab/cmd/tidegate-lab

tools:
	$(call provide,.tools,$(PACKAGES))

# SCENARIO names another story than the default, and PAUSE=1 leaves the lab running halfway through.
demo: tools build
	@bin/tidegate-lab demo $(if $(filter-out 0 false no,$(PAUSE)),--pause) $(SCENARIO)

# Go's test cache cannot see the programs that lab tests run, hence -count=1. Those tests mostly
# wait, so their own pool of control planes limits them, not the number of cores.
test: tools build
	go test -count=1 -parallel=8 -timeout=30m ./...

# The agreement test runs by itself. It counts a wait of 20 s as a pause, and the other long tests start
# JVMs and compilers that can starve it.
test-long: tools engines build
	go test -count=1 -parallel=8 -timeout=3h -tags=long $$(go list -tags=long ./... | grep -v /test/agreement)
	go test -count=1 -parallel=8 -timeout=3h -tags=long ./test/agreement

# SEED=N repeats one seed. With SEEDS as well, it is the first of that many.
SEEDS ?= $(if $(SEED),1,50)
chaos: tools build
	go test -count=1 -parallel=8 -timeout=0 -tags=long -v -run='^TestChaos(InABusyCluster)?$$' ./test -seed=$(or $(SEED),1) -seeds=$(SEEDS)

# The race detector needs cgo, so this builds every dependency once more.
race: tools build
	CGO_ENABLED=1 go test -race -count=1 -timeout=1h $$(go list ./... | grep -Ev '/(test|lab)(/|$$)')

# Go fuzzes one target at a time. An input that fails is saved under the package's testdata/fuzz.
FUZZTIME ?= 20s
FUZZ_TARGETS := input/FuzzDecode spec/FuzzDecode spec/FuzzDecodeSignal policy/FuzzParse ledger/FuzzDecode
fuzz:
	@set -e; for target in $(FUZZ_TARGETS); do \
		echo "$$target"; \
		go test -run='^$$' -fuzz="^$${target#*/}\$$" -fuzztime=$(FUZZTIME) -fuzzminimizetime=1s $(FUZZFLAGS) ./internal/api/$${target%/*}; \
	done

lint: lint-deploy golangci-lint
	go vet -tags=long,bench ./...
	go tool workflowcheck -config .workflowcheck.yaml ./workflows/...

# The linter's cache records absolute paths. After a move, or in a second checkout, it would look for nolint comments
# in the wrong files. So each path gets a cache of its own.
golangci-lint: tools
	GOLANGCI_LINT_CACHE="$(TOOLS)/lint-cache$(CURDIR)" "$(TOOLS)/bin/golangci-lint" run ./...

include bench.mk dist.mk engines.mk
