.PHONY: evidence evidence-index size

# One after another, even under -j: the benchmark needs an idle machine.
evidence: ## Rerun every check and rewrite docs/evidence (about 100 minutes; needs Java, redis-server and Docker)
	for target in tla tla-deep evidence-model mutants record-chaos record-chaos-images record-chaos-failover \
		record-chaos-restarts record-chaos-peers record-soak evidence-chaos bench evidence-index; do $(MAKE) $$target || exit 1; done

evidence-index: ## Rewrite the evidence index and the README's headlines from the recorded runs
	go run ./docs/evidence/internal/index

size: ## Count the core's lines of code, without tests, comments and blank lines
	@for part in . internal/link internal/tier internal/wire/lua internal/values codec; do \
		find resicache/$$part -maxdepth $$([ $$part = . ] && echo 1 || echo 2) \( -name '*.go' -o -name '*.lua' \) ! -name '*_test.go' \
			-exec cat {} + | grep -cvE '^[[:space:]]*(//|--|$$)' | sed "s|$$| resicache/$$part|"; \
	done | awk '{ total += $$1; printf "%5d %s\n", $$1, $$2 } END { printf "%5d in all\n", total }'
