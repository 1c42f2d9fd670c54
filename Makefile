.DEFAULT_GOAL := help
MODULES := . examples/shop bench
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0

each = for module in $(MODULES); do (cd $$module && $(1)) || exit 1; done

.PHONY: help test race vet lint

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | sort | awk -F'\t' '{printf "  %-18s %s\n", $$1, $$2}'

# Vetting is left to its own target: it slows a first run.
test: ## Run every test; needs only Go, and also uses redis-server when it is installed
	@$(call each,go test -vet=off ./...)

# The state machines and the replay are ten times slower under it, and run one goroutine at a time: it gets a sample of them.
race: ## Run the tests under the race detector
	@$(call each,go test -race -vet=off $$(go list ./... | grep -vE '/model/(machine|replay)$$'))
	go test -race -vet=off ./model/machine -run '^TestMachine' -rapid.checks 40
	go test -race -vet=off ./model/replay -run '^TestReplay.*/(nested|slow|shorten)$$'

vet: ## Run go vet
	@$(call each,go vet ./...)

lint: ## Run golangci-lint on all code, tests too
	@$(call each,$(GOLANGCI_LINT) run ./...)

include mk/*.mk
