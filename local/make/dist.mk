PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
DIST_DIR ?= dist

.PHONY: install uninstall dist

install uninstall: export ROOT = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))

install: bin/sluice ## Install sluice, ONNX Runtime and the examples [PREFIX=~/.local]
	@library="$$($(FETCH) onnxruntime)" && local/make/install.sh "$$ROOT" "$$library"
	@echo "Installed $$ROOT/bin/sluice"

uninstall: ## Remove what install put there
	rm -rf "$$ROOT/bin/sluice" "$$ROOT/lib/sluice" "$$ROOT/share/sluice"

dist: bin/sluice ## Build dist/sluice-VERSION-OS-ARCH.tar.gz and its checksum
	@set -e; \
	library="$$($(FETCH) onnxruntime)"; \
	name="sluice-$$(bin/sluice --version | awk '{ print $$NF }')-$$(go env GOOS)-$$(go env GOARCH)"; \
	stage="$$(mktemp -d)"; trap 'rm -rf "$$stage"' EXIT; \
	local/make/install.sh "$$stage/$$name" "$$library"; \
	mkdir -p '$(DIST_DIR)'; cd '$(DIST_DIR)'; \
	tar -C "$$stage" -czf "$$name.tar.gz" "$$name"; \
	$(if $(shell command -v sha256sum),sha256sum,shasum -a 256) "$$name.tar.gz" > "$$name.tar.gz.sha256"; \
	echo "Built $(DIST_DIR)/$$name.tar.gz"
