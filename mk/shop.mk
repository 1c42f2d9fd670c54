.PHONY: demo serve bench-telemetry

demo: ## Play five stories against plain cache-aside and ResiCache; needs only Go (REDIS_URL, ARGS=-serve)
	@cd examples/shop && go run ./cmd/demo $(ARGS)

serve: ## Serve the shop on 127.0.0.1:8080 and 8081 for curl (ARGS="-strategy logical -port 9000")
	@cd examples/shop && go run ./cmd/demo -stories=false -serve $(ARGS)

bench-telemetry: ## Time what the OpenTelemetry observer adds to a hit
	go test ./resicache/otelcache -run '^$$' -bench Hit
