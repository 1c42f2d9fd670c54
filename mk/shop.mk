.PHONY: demo serve shop-histories bench-telemetry

demo: ## Play six stories against plain cache-aside and ResiCache; needs only Go (REDIS_URL, ARGS=-serve)
	@cd examples/shop && go run ./cmd/demo $(ARGS)

serve: ## Serve the shop on 127.0.0.1:8080 and 8081 for curl (DATABASE_URL, ARGS="-strategy logical -port 9000")
	@cd examples/shop && go run ./cmd/demo -stories=false -serve $(ARGS)

SHOP_FAULTS_FOR ?= 3m

shop-histories: ## Check the shop's histories on a PostgreSQL primary and delayed replica, for longer than make test (SHOP_FAULTS_FOR=3m)
	cd examples/shop && RESICACHE_REQUIRE_POSTGRES=1 RESICACHE_REQUIRE_REDIS=1 \
		go test -vet=off -count=1 -v -timeout 20m ./postgres -run '^TestHistories$$' -faults-for $(SHOP_FAULTS_FOR)

bench-telemetry: ## Time what the OpenTelemetry observer adds to a hit
	go test ./resicache/otelcache -run '^$$' -bench Hit
