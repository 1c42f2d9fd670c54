.PHONY: bench

bench: ## Measure against the peers on real Redis and rewrite docs/evidence/performance.md (ARGS=-h for flags)
	cd bench && go run . $(ARGS)
