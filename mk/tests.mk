.PHONY: test-stress fuzz-core

test-stress: ## Run the core's tests 20 times under the race detector
	go test -race -count=20 -timeout 60m ./resicache ./resicache/internal/link ./resicache/internal/wire/lua ./resicache/internal/tier

fuzz-core: ## Fuzz the parsers of entries, roster messages, slots and records (FUZZTIME each)
	go test ./resicache/internal/wire -run '^$$' -fuzz FuzzRoster $(fuzz-limits)
	go test ./resicache/internal/wire -run '^$$' -fuzz FuzzParseEntry $(fuzz-limits)
	go test ./resicache/internal/link -run '^$$' -fuzz FuzzHolding $(fuzz-limits)
	go test ./resicache/internal/wire -run '^$$' -fuzz FuzzParseSections $(fuzz-limits)
	go test ./resicache/internal/wire -run '^$$' -fuzz FuzzRecord $(fuzz-limits)
