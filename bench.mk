# BENCH is a regular expression that chooses among the benchmarks of test/bench. RUNS is how many runs make a median.
BENCH ?= .
RUNS ?= 3

.PHONY: bench

bench: tools build
	go test -tags=bench -count=1 -timeout=0 -v -run='^$$' -bench='$(BENCH)' -benchtime=1x ./test/bench -runs='$(RUNS)'
