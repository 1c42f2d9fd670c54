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

# The packages whose goroutines share memory.
CONCURRENT := ./resicache $(addprefix ./resicache/internal/,link work tier write flight bloom tags early nested) ./chaos/proxy

race: ## Run the tests of the concurrent packages under the race detector
	@echo 'SKIPPED here, and run by make race-all: the other packages, and the tests that call expect.Long'
	go test -race -vet=off -short -timeout 20m $(CONCURRENT)

# The model's tests are ten times slower under it, and run one goroutine at a time: it gets a sample of the machines.
race-all: ## The same for the long tests, the codecs, the chaos suite, the checker, the tools, the examples and the benchmark too
	@$(call each,go test -race -vet=off -timeout 40m $$(go list ./... | grep -vE '/model/(machine|replay|system)$$'))
	go test -race -vet=off ./model/machine -run '^TestMachine' -rapid.checks 40

vet: ## Run go vet
	@$(call each,go vet ./...)

lint: ## Run golangci-lint on all code, tests too
	@$(call each,$(GOLANGCI_LINT) run ./...)

include mk/*.mk
