.PHONY: evidence evidence-index size

# One after another, even under -j: the benchmark needs an idle machine.
evidence: ## Rerun every check and rewrite docs/evidence (about 100 minutes; needs Java, redis-server and Docker)
	for target in tla tla-deep evidence-model mutants record-chaos record-chaos-images record-chaos-failover \
		record-chaos-restarts record-chaos-peers record-soak evidence-chaos bench evidence-index; do $(MAKE) $$target || exit 1; done

evidence-index: ## Rewrite the evidence index and the README's headlines from the recorded runs
	go run ./docs/evidence/internal/index

# lines prints a layer's name and its lines of code, given its directories under resicache/.
lines = printf '%5d %s\n' "$$(cd resicache && find $(2) -maxdepth 1 \( -name '*.go' -o -name '*.lua' \) ! -name '*_test.go' \
	-exec cat {} + | grep -cvE '^[[:space:]]*(//|--|$$)')" '$(1)'
kernel = wire flight write
layers = link work tier tags bloom early keys values nested errs

size: ## Count the lines of code in the kernel and each layer, without tests, comments and blank lines
	@$(call lines,the kernel,$(addprefix internal/,$(kernel)))
	@$(foreach part,$(kernel),$(call lines,  $(part),internal/$(part));)
	@$(call lines,the scripts,internal/wire/lua internal/wire/lua/lib)
	@$(call lines,the root package,.)
	@$(foreach part,$(layers),$(call lines,$(part),internal/$(part));)
	@$(call lines,codec,codec codec/protobuf)
