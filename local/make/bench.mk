.PHONY: bench

bench: build ## Time sluice beside its peers; ARGS=--help lists the suites
	go run -trimpath ./local/bench $(ARGS)
