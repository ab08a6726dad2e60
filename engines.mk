# The real search engines that make test-long runs, and moto, which checks the AWS client. They bring
# a JDK and a Python, so each set has a prefix of its own.
ENGINES := opensearch=3.5.0 apache-solr=9.10.1 openjdk=21.0.10
MOTO := moto=5.1.22 flask-cors=6.0.2

.PHONY: engines moto

test-long: moto

# The tools come first, as conda will not create their prefix over a directory that exists.
engines: tools
	$(call provide,.tools/engines,$(ENGINES))

moto: tools
	$(call provide,.tools/moto,$(MOTO))
