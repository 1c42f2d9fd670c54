MODEL_OUT ?= $(CURDIR)/out/model
# Each shard runs MODEL_CHECKS sequences of each of the eight machines, on one core.
MODEL_SHARDS ?= 10
MODEL_CHECKS ?= 1250
MODEL_JOBS ?= 2
# A pattern of the graphs that model-redis replays.
MODEL_GRAPHS ?= .*
# The specs that model-replay replays: those with a replay configuration.
MODEL_SPECS ?= $(sort $(notdir $(patsubst %/,%,$(dir $(wildcard specs/tla/*/replay-*.cfg)))))

.PHONY: model-long model-replay model-redis model-graphs record-machines record-replay

# A shard's mark names the test binary, so a run resumes only while the code is the same.
model-long: ## Run 100,000 sequences of the state machines; it resumes where it stopped
	@mkdir -p $(MODEL_OUT)
	go test -c -o $(MODEL_OUT)/machine.test ./model/machine
	@cd $(MODEL_OUT) && build=$$(cksum < machine.test | tr ' ' -) && \
	if [ ! -d long/$$build ]; then rm -rf long && mkdir -p long/$$build; fi && \
	seq $(MODEL_SHARDS) | marks=long/$$build xargs -P $(MODEL_JOBS) -n 1 sh -c ' \
		[ -e $$marks/$$0 ] && exit; \
		echo "shard $$0 of $(MODEL_SHARDS)"; \
		./machine.test -test.run ^TestMachine -rapid.checks $(MODEL_CHECKS) -rapid.seed $${0}000000000 -report long || exit 255; \
		touch $$marks/$$0'

model-replay: ## Replay every transition of the specs' replay configurations, and every counterexample, on miniredis
	go test ./model/replay -run '^TestReplay($(subst $() ,|,$(MODEL_SPECS)))$$' -count 1 -timeout 60m -all $(MODEL_FLAGS)

model-redis: ## The same on a real redis-server, for the specs that need no simulated clock
	RESICACHE_REQUIRE_REDIS=1 go test ./model/replay -run '^TestReplay/^($(MODEL_GRAPHS))$$' -count 1 -timeout 30m -all -redis $(MODEL_FLAGS)

model-graphs: ## Export TLC's state graphs again after a change to the specs; needs Java and TLA2TOOLS
	cd model/replay && go run ./generate $(abspath $(TLA2TOOLS))

record-machines:
	$(save) machines/long '$(MODEL_OUT)/long/*.json' $(MAKE) model-long

record-replay:
	rm -rf $(MODEL_OUT)/replay && mkdir -p $(MODEL_OUT)/replay
	$(save) replay/miniredis '$(MODEL_OUT)/replay/*-miniredis.json' $(MAKE) model-replay MODEL_FLAGS='-report $(MODEL_OUT)/replay'
	rm $(MODEL_OUT)/replay/*
	$(save) replay/redis '$(MODEL_OUT)/replay/*.json' $(MAKE) model-redis MODEL_FLAGS='-report $(MODEL_OUT)/replay'

SIM_SEED ?= 1
SIM_RUNS ?= 2000

# On this runtime, a seed replays exactly. The first use builds the standard library again.
steady-test = overlay=$$(go run ./model/system/steady $(MODEL_OUT)/steady) && go test -vet=off -overlay "$$overlay" ./model/system -steady -count 1 -timeout 0

.PHONY: sim-long sim-exact record-sim

sim-long: ## Simulate the whole system from 2,000 seeds, on one core
	$(steady-test) -run '^TestSystem$$' -seed $(SIM_SEED) -runs $(SIM_RUNS) $(SIM_FLAGS)

sim-exact: ## Check that each of 75 seeds takes the same steps alone as it does after others
	$(steady-test) -run '^TestSeedReplaysExactly' -seed $(SIM_SEED) $(SIM_FLAGS)

record-sim:
	mkdir -p $(MODEL_OUT)
	$(save) simulation/long $(MODEL_OUT)/simulation.json $(MAKE) sim-long SIM_FLAGS='-report $(MODEL_OUT)/simulation.json'
