.PHONY: bench-values fuzz-values

bench-values: ## Time encoding, decoding and copying of values
	go test ./resicache/internal/values -run '^$$' -bench .

fuzz-values: ## Fuzz the decoding of values (FUZZTIME)
	go test ./resicache/internal/values -run '^$$' -fuzz FuzzDecode $(fuzz-limits)
