# Installing, releasing, and the files that are made from the chart.
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PREFIX ?= $(HOME)/.local
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist
# Where make image pushes. Only the command line sets it, so that no stray variable publishes an image.
REPOSITORY :=

CHECK_VERSION = $(if $(word 2,$(VERSION)),$(error VERSION must have no spaces: "$(VERSION)"))
# Go's own version stamp is left out: any untracked file changes it, and with it the image's digest.
RELEASE_BUILD = $(CHECK_VERSION)go build -buildvcs=false \
	-ldflags '-s -w -X github.com/tidegate/tidegate/starter.version=$(VERSION)'
PACK_IMAGE = go run ./deploy/image -version "$(VERSION)" -archive "$(DIST)/tidegate_$(VERSION)_image.tar" -repository "$(REPOSITORY)"
SHIPPED = LICENSE README.md CHANGELOG.md CONTRIBUTING.md docs examples deploy/helm $(wildcard deploy/*.yaml deploy/*.json schemas/*.json)
ARCHIVES = $(foreach platform,$(PLATFORMS),tidegate_$(VERSION)_$(subst /,_,$(platform)).tar.gz)
SHA256 = $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)

CHART := deploy/helm/tidegate
# The values that the chart requires. Neither manifest shows them.
CHART_VALUES := --set image.repository=tidegate,image.tag=any,temporal.address=temporal:7233,webhook.enabled=true

.PHONY: dist image install lint-deploy manifests

install:
	$(RELEASE_BUILD) -o "$(DESTDIR)$(PREFIX)/bin/tidegate" .
	@case ":$$PATH:" in *":$(PREFIX)/bin:"*) ;; *) echo "add $(PREFIX)/bin to your PATH";; esac

# COPYFILE_DISABLE keeps macOS's tar from adding files of its own.
dist:
	@test -n "$(strip $(PLATFORMS))" || { echo "PLATFORMS is empty; give it entries such as linux/amd64" >&2; exit 1; }
	@set -e; mkdir -p "$(DIST)"; stage=$$(mktemp -d); trap 'rm -rf "$$stage"' EXIT; export COPYFILE_DISABLE=1; \
	tar -cf "$$stage/shipped.tar" $(SHIPPED); \
	for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=tidegate_$(VERSION)_$${os}_$$arch; \
		echo "$(DIST)/$$name.tar.gz"; \
		GOOS=$$os GOARCH=$$arch $(RELEASE_BUILD) -o "$$stage/$$name/tidegate" .; \
		tar -xf "$$stage/shipped.tar" -C "$$stage/$$name"; \
		tar -czf "$(DIST)/$$name.tar.gz" -C "$$stage" "$$name"; \
	done
	cd "$(DIST)" && $(SHA256) $(ARCHIVES) > tidegate_$(VERSION)_checksums.txt

image:
	@$(PACK_IMAGE) -check
	@set -e; stage=$$(mktemp -d); trap 'rm -rf "$$stage"' EXIT; set --; \
	for platform in $(filter linux/%,$(PLATFORMS)); do \
		echo "compiling for $$platform"; \
		GOOS=linux GOARCH=$${platform#*/} $(RELEASE_BUILD) -o "$$stage/$$platform" .; \
		set -- "$$@" "$$platform=$$stage/$$platform"; \
	done; \
	$(PACK_IMAGE) "$$@"

# The plain manifests serve the lab, and those who run a worker without Helm.
manifests: tools
	@set -e; render() { \
		text=$$("$(TOOLS)/bin/helm" template tidegate $(CHART) --namespace tidegate $(CHART_VALUES) --show-only templates/$$1); \
		{ printf "# Made from helm/tidegate/templates/$$1 by make manifests. Do not edit.\n$$2"; \
			printf '%s\n' "$$text" | sed -e 1d -e '/^# Source:/d' -e '/^$$/d'; } > deploy/$$1; \
	}; \
	render rbac.yaml '# Everything that a tidegate worker may do in a cluster.\napiVersion: v1\nkind: Namespace\nmetadata:\n  name: tidegate\n---\n'; \
	render webhook.yaml '# The optional webhook, which workers serve when TIDEGATE_WEBHOOK_ADDRESS is :9443.\n'

lint-deploy: tools
	"$(TOOLS)/bin/helm" lint --strict --quiet $(CHART) $(CHART_VALUES)
	"$(TOOLS)/bin/actionlint" .github/workflows/*.yml
