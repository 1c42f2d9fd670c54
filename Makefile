.DEFAULT_GOAL := help
MODULES := . examples/shop bench
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0

each = for module in $(MODULES); do (cd $$module && $(1)) || exit 1; done

.PHONY: help test race race-all vet lint

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | sort | awk -F'\t' '{printf "  %-18s %s\n", $$1, $$2}'

# Vetting is left to its own target: it slows a first run.
test: ## Run every test; needs only Go, and also uses redis-server when it is installed
	@$(call each,go test -vet=off ./...)

# Each of these plays hundreds of schedules, which takes minutes under the race detector.
SWEEPS := ^Test(AnyMishapAtAnyStep|EveryWriteLeavesNothingStale|EveryDependencyOfEveryKey|ChangeAtAnyStep|EachCallGetsItsOwnReplyAnd)

race: ## Run the tests of the library and the fault proxy under the race detector
	@echo 'SKIPPED here, and run by make race-all: $(SWEEPS)'
	go test -race -vet=off -skip '$(SWEEPS)' ./resicache/... ./chaos/proxy

# The model's tests are ten times slower under it, and run one goroutine at a time: it gets a sample of the machines.
race-all: ## The same for the longest sweeps, the chaos suite, the checker, the tools, the examples and the benchmark too
	@$(call each,go test -race -vet=off -timeout 20m $$(go list ./... | grep -vE '/model/(machine|replay|system)$$'))
	go test -race -vet=off ./model/machine -run '^TestMachine' -rapid.checks 40

vet: ## Run go vet
	@$(call each,go vet ./...)

lint: ## Run golangci-lint on all code, tests too
	@$(call each,$(GOLANGCI_LINT) run ./...)

include mk/*.mk
