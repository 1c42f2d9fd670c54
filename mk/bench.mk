.PHONY: bench bench-overload bench-features

bench: ## Measure against the peers on real Redis and record the figures (ARGS=-h for flags)
	cd bench && go run . $(ARGS)

bench-overload: ## Measure answered reads against offered load, and record that (about 45 seconds)
	cd bench && go run . -rows '^overload$$' -save $(ARGS)

bench-features: ## The same for the rows of tags, transactions, replicas and deploys (about 80 seconds)
	cd bench && go run . -rows '^(tag-.*|commit|rollback|replica|two-shapes)$$' -save $(ARGS)
