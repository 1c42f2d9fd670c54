.PHONY: evidence evidence-pages evidence-fresh evidence-name-commit size

render = go run ./docs/evidence/internal/render
# Runs a check and saves its reports: $(save) RECORD/PART REPORTS COMMAND...
save = go run ./docs/evidence/internal/save 'make $@'

# One after another, even under -j: the benchmark needs an idle machine.
evidence: ## Rerun every check and rewrite docs/evidence (about 100 minutes; needs Java, redis-server and Docker)
	for target in tla tla-deep record-machines record-sim record-replay mutants mutation record-chaos record-chaos-images record-chaos-failover \
		record-chaos-restarts record-chaos-peers record-soak bench evidence-pages; do $(MAKE) $$target || exit 1; done

evidence-pages: ## Rewrite the evidence pages and the README's headlines from the records; needs only Go
	$(render)

evidence-fresh: ## For a release: fail unless every record is of today's code, and list the commands that renew the others
	$(render) -outdated

evidence-name-commit: ## Give the current commit to results that ran its code before it was committed or rebased
	$(render) -name-commit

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
