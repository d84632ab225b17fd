.PHONY: chaos

RECORDS ?= 10000000
FAULTS ?= 520
SEED ?= 1

chaos: ## Inject FAULTS faults into RECORDS records, then audit (BROKEN=1 turns de-duplication off, and must fail)
	cd local/chaos && go test -trimpath -tags real -count 1 -timeout 0 -run '^TestChaos$$' \
		-records $(RECORDS) -faults $(FAULTS) -seed $(SEED) $(if $(BROKEN),-broken)
