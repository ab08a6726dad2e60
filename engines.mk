# The real search engines that make test-long runs. They bring a JDK, so they have a prefix of their own.
ENGINES := opensearch=3.5.0 apache-solr=9.10.1 openjdk=21.0.10
ENGINES_PREFIX := $(TOOLS)/engines
ENGINES_MISSING = $(strip $(foreach package,$(ENGINES), \
	$(if $(wildcard $(ENGINES_PREFIX)/conda-meta/$(subst =,-,$(package))-*.json),,$(package))))

.PHONY: engines

# The tools come first, as conda will not create their prefix over a directory that exists.
engines: tools
ifneq ($(ENGINES_MISSING),)
	@test -n "$(CONDA)" || { echo "make engines needs micromamba, mamba or conda on PATH" >&2; exit 1; }
	"$(CONDA)" $(if $(wildcard $(ENGINES_PREFIX)/conda-meta),install,create) --yes --quiet --prefix "$(ENGINES_PREFIX)" \
		--override-channels --channel conda-forge $(ENGINES)
else
	@:
endif
