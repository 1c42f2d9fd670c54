# The names of the mutants to run, after any flags (-jobs N, -timeout D). With no name, all run.
MUTANTS ?=

.PHONY: mutants

mutants: ## Seed bugs in the core and check that the tests catch each; needs redis-server, and rewrites docs/evidence/mutants.md
	go run ./mutants $(MUTANTS)
