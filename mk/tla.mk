# TLA_FLAGS: -only REGEXP, -changed, -jobs N. TLA2TOOLS names a jar to use instead of the pinned download.
TLA_FLAGS ?=

.PHONY: tla tla-deep

tla: ## Model-check the specs and their broken variants, and record the runs; needs Java 11
	go run ./specs/runner $(TLA_FLAGS)

tla-deep: ## Model-check the specs within larger bounds
	go run ./specs/runner -deep $(TLA_FLAGS)
