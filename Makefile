# `make help` lists the targets. Each topic's own are in local/make/.

CACHE := $(if $(filter Darwin,$(shell uname -s)),$(HOME)/Library/Caches,$(or $(XDG_CACHE_HOME),$(HOME)/.cache))/sluice
FETCH := go run -trimpath ./local/stack/fetch

export ORT_DISABLE_TELEMETRY := 1

.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
.PHONY: help build bin/sluice bin/bootstrap run dev test test-oldest test-real clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: bin/sluice bin/bootstrap ## Build bin/sluice and the Lambda binary, and fetch ONNX Runtime
	@test -n "$$SLUICE_ONNXRUNTIME" || $(FETCH) onnxruntime >/dev/null

bin/sluice:
	go build -trimpath -o $@ ./local/cmd/sluice

bin/bootstrap:
	go build -trimpath -o $@ ./runtime/lambda/bootstrap

run: bin/sluice ## Score a stream of iris records on a private stack, then clean up
	@bin/sluice demo $(ARGS)

dev: bin/sluice ## Keep that stack up, with a live feed and the page
	@bin/sluice demo --live $(ARGS)

test: ## Run the tests on PostgreSQL and the embedded broker
	go test -trimpath $(TESTFLAGS) ./...

test-oldest: ## Run them on PostgreSQL 14, the oldest supported (needs micromamba)
	SLUICE_POSTGRES_BIN="$$($(FETCH) conda postgresql=14)" && export SLUICE_POSTGRES_BIN && $(MAKE) test

# The tag adds files to the quick tests, so this picks out the tests in those files.
REAL_FILES = $(shell grep -rlE --include='*_test.go' '^//go:build real( |$$)' function runtime local)
REAL_TESTS = $(shell sed -nE 's/^func (Test[A-Za-z0-9_]*)[^A-Za-z0-9_].*/\1/p' $(REAL_FILES) | paste -sd '|' -)

test-real: ## Run the tests on Apache Kafka, Python servers and other outside programs
	go test -trimpath -tags real -timeout 25m -run '^($(REAL_TESTS))$$' $(TESTFLAGS) $(addprefix ./,$(sort $(dir $(REAL_FILES))))

clean: ## Delete bin/ and dist/
	rm -rf bin dist

include $(sort $(wildcard local/make/*.mk))
