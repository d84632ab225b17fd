.PHONY: lambda deploy

LAMBDA_PIPELINE = $(or $(PIPELINE),$(SLUICE_PIPELINE),local/examples/iris/pipeline.sql)
STACK ?= sluice

lambda: bin/bootstrap ## Pack PIPELINE=file, its models and INCLUDE=files into dist/lambda.zip
	go run -trimpath ./local/bundle/pack -f "$(LAMBDA_PIPELINE)" $(addprefix --include=,$(INCLUDE))

# Deploying the example by accident would replace a stack's own pipeline.
ifneq ($(filter deploy,$(MAKECMDGOALS)),)
$(if $(PIPELINE)$(SLUICE_PIPELINE),,$(error say what to deploy, as in: make deploy PIPELINE=pipeline.sql))
$(if $(shell command -v sam),,$(error make deploy needs the AWS SAM CLI: pipx install aws-sam-cli))
endif

deploy: lambda ## Deploy PIPELINE=file to AWS as STACK=name, with PARAMETERS="ClusterArn=… …"
	SAM_CLI_TELEMETRY=0 sam deploy --language-extensions --template-file infra/template.yaml --stack-name "$(STACK)" \
		--capabilities CAPABILITY_IAM CAPABILITY_AUTO_EXPAND --resolve-s3 --no-fail-on-empty-changeset \
		--parameter-overrides $$(cat dist/lambda.parameters) $(foreach parameter,$(PARAMETERS),'$(parameter)') $(SAMFLAGS)
