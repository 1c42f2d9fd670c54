.PHONY: compat

compat: ## Run each release beside today's code on one Redis; fails without redis-server, git or the clone's history
	RESICACHE_REQUIRE_REDIS=1 go test -vet=off -count 1 ./compat/...
