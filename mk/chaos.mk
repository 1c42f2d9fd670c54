# Where redis-server is installed the suite uses it, and so needs neither Docker nor an image.
CHAOS_SERVERS ?= $(if $(shell command -v redis-server),process,auto)
# Flags for the command, for example CHAOS_FLAGS='-scenario "*-peer" -seed 7'.
CHAOS_FLAGS ?=
CHAOS_IMAGES ?= resicache-redis:7.0 resicache-redis:8 resicache-valkey:8

# The scenarios of chaos-service. '*' is all that apply.
SERVICE_SCENARIOS ?= racing-fill,replayed-commands,read-after-invalidate,dropped-replies,kill-redis,old-snapshot

chaos-command = go run ./chaos/cmd/resicache-chaos

.PHONY: chaos chaos-ci chaos-docker chaos-images chaos-peers chaos-restarts chaos-service soak
.PHONY: record-chaos record-chaos-images record-chaos-failover record-chaos-peers record-chaos-restarts record-soak

chaos: ## Run every chaos scenario on three configurations of ResiCache, and some on four more (about 4 minutes; reports in out/chaos)
	$(chaos-command) -servers $(CHAOS_SERVERS) $(CHAOS_FLAGS)

chaos-ci: ## The same on redis-server processes, failing if a scenario is skipped
	RESICACHE_REQUIRE_REDIS=1 $(chaos-command) -servers process $(CHAOS_FLAGS)

chaos-service: ## Test a Python service and the shop as black boxes; it must find the one's stale fill, and a bug planted in the other (SERVICE_SCENARIOS='*')
	go test -vet=off -count=1 -v -timeout 30m ./examples/python -scenarios '$(SERVICE_SCENARIOS)' -out "$(CURDIR)/out/chaos-service"
	cd examples/shop && RESICACHE_REQUIRE_POSTGRES=1 \
		go test -vet=off -count=1 -v -timeout 30m ./cmd/shop -scenarios '$(SERVICE_SCENARIOS)' -out "$(CURDIR)/out/chaos-service"

chaos-images: ## Build Redis 7.0, Redis 8 and Valkey 8 images from Debian's packages (needs root and debootstrap)
	chaos/container/debian-image.sh resicache-redis:7.0 bookworm redis-server
	chaos/container/debian-image.sh resicache-redis:8 trixie redis-server
	chaos/container/debian-image.sh resicache-valkey:8 trixie valkey-server

# The reaper is an image too, which a machine that builds its own cannot pull.
chaos-docker: ## Run the suite through testcontainers on each of CHAOS_IMAGES
	for image in $(CHAOS_IMAGES); do \
		TESTCONTAINERS_RYUK_DISABLED=true $(chaos-command) -image $$image -out out/chaos-$$(echo $$image | tr :/ --) $(CHAOS_FLAGS) || exit 1; \
	done

chaos-peers: ## Run the suite on the textbook recipes and on other libraries
	cd bench && go run ./chaospeers -servers process -out ../out/chaos-peers $(CHAOS_FLAGS)

chaos-restarts: ## Restart Redis 100 times from old snapshots under load; no read may be stale (about 4 minutes)
	$(chaos-command) -servers $(CHAOS_SERVERS) -scenario 100-restarts -out out/chaos-restarts $(CHAOS_FLAGS)

soak: ## Run 20 minutes and at least 10 million checked operations under faults; memory must stay flat
	$(chaos-command) -servers $(CHAOS_SERVERS) -subject everything -scenario soak -duration 20m -min-ops 10000000 -out out/soak $(CHAOS_FLAGS)

record-chaos:
	$(save) chaos/suite-processes out/chaos/report.json $(MAKE) chaos-ci

record-chaos-images:
	for image in $(CHAOS_IMAGES); do \
		name=$$(echo $$image | tr :/ --); \
		$(save) chaos/suite-$$name out/chaos-$$name/report.json $(MAKE) chaos-docker CHAOS_IMAGES=$$image || exit 1; \
	done

record-chaos-failover:
	$(save) chaos/failover out/chaos-failover/report.json \
		$(chaos-command) -servers process -subject 'resicache*,unfenced' -scenario '*-lost-invalidation,*old-snapshot*' -parallel 2 -out out/chaos-failover

record-chaos-restarts:
	$(save) chaos/restarts out/chaos-restarts/report.json $(MAKE) chaos-restarts

record-chaos-peers:
	$(save) peers/matrix out/chaos-peers/report.json $(MAKE) chaos-peers

record-soak:
	$(save) chaos/soak out/soak/report.json $(MAKE) soak
