.PHONY: adopt

adopt: ## Adopt the last commit from outside, by git URL and by module zip; needs git and redis-server
	examples/adopter/try.sh
