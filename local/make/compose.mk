DOCKER ?= docker

.PHONY: up down test-image

# The tutorial's group and model server are wrong for any other pipeline, so
# they are cleared unless the environment or .env names some.
up: ## Start the container on mlops-network [PIPELINE=my.sql] [PROFILES=standalone,dashboard]
	@set -e; \
	if [ -n "$$OWN_PIPELINE" ]; then \
		test -f "$$OWN_PIPELINE" || { echo "PIPELINE is $$OWN_PIPELINE, which is not a file" >&2; exit 1; }; \
		PIPELINE_DIR="$$(cd "$$(dirname "$$OWN_PIPELINE")" && pwd)"; PIPELINE_FILE="$$(basename "$$OWN_PIPELINE")"; \
		export PIPELINE_DIR PIPELINE_FILE; \
		grep -qsE '^ *(export +)?SLUICE_GROUP *[=:]' .env || export SLUICE_GROUP="$${SLUICE_GROUP-}"; \
		grep -qsE '^ *(export +)?MODEL_URI *[=:]' .env || export MODEL_URI="$${MODEL_URI-}"; \
	fi; \
	[ -z '$(PROFILES)' ] || export COMPOSE_PROFILES='$(PROFILES)'; \
	$(DOCKER) network inspect mlops-network >/dev/null 2>&1 || $(DOCKER) network create mlops-network; \
	$(DOCKER) compose up --detach --build
up: export OWN_PIPELINE = $(if $(filter file,$(origin PIPELINE)),,$(patsubst ~/%,$(HOME)/%,$(PIPELINE)))

down: ## Stop the containers of every profile, keeping their data
	$(DOCKER) compose --profile '*' down

test-image: ## Build and run the image with buildah, and `make run` on a bare Debian (as root)
	go test -trimpath -tags real,image -timeout 40m -run '^Test(Image|BareDebian)' $(TESTFLAGS) ./local/packaging
