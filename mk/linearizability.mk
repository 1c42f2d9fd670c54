FUZZTIME ?= 20s
# Left alone, Go can spend the whole run minimizing its first interesting input.
fuzz-limits = -fuzztime $(FUZZTIME) -fuzzminimizetime 100x

.PHONY: bench-checker bench-proxy crosscheck-checker fuzz-checker fuzz-proxy

bench-checker: ## Check histories of a million operations; fails if one takes over a minute
	go test ./linearizability -run '^$$' -bench CheckMillion -benchtime 1x

bench-proxy: ## Measure what the fault proxy adds to a pipelined command
	go test ./chaos/proxy -run '^$$' -bench Pipeline

crosscheck-checker: ## Compare the checker with plain porcupine on 100,000 seeded histories
	go test ./linearizability -v -run PlainPorcupine -histories 100000

fuzz-checker: ## Fuzz the history parser, and the checker against porcupine's own search (FUZZTIME each)
	go test ./linearizability -run '^$$' -fuzz FuzzLoad $(fuzz-limits)
	go test ./linearizability -run '^$$' -fuzz FuzzCheck $(fuzz-limits)

fuzz-proxy: ## Fuzz the RESP parser and the proxy's reply pairing (FUZZTIME each)
	go test ./internal/resp -run '^$$' -fuzz FuzzReader $(fuzz-limits)
	go test ./chaos/proxy -run '^$$' -fuzz FuzzFrames $(fuzz-limits)
