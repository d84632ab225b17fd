GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(CACHE)/golangci-lint/$(GOLANGCI_VERSION)/golangci-lint
PYTHON_FILES = $(shell find function runtime local infra -name '*.py' 2>/dev/null)

.PHONY: lint lint-go lint-python

lint: lint-go lint-python ## Run golangci-lint (with go vet), ruff and mypy

lint-go:
	@test -x '$(GOLANGCI)' || GOBIN="$$(dirname '$(GOLANGCI)')" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
	GOFLAGS="$$(go env GOFLAGS) -trimpath" '$(GOLANGCI)' run ./... # shares the compiler's cache with the other targets

lint-python:
	@python="$$($(FETCH) python local/make/lint-requirements.txt)" || exit; status=0; \
	"$$python" -m ruff check --no-cache $(PYTHON_FILES) || status=1; \
	"$$python" -m ruff format --no-cache --diff $(PYTHON_FILES) || status=1; \
	"$$python" -m mypy --config-file .mypy.ini --cache-dir '$(CACHE)/mypy' $(PYTHON_FILES) || status=1; \
	exit $$status
