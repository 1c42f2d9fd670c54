# The names of the mutants to run, after any flags (-jobs N, -timeout D, -layer NAME, -record=false). With no name, all run.
MUTANTS ?=
# See go run ./mutants/mechanical -h.
MUTATION_FLAGS ?=
# The name of a file in mutants/rounds, without .json.
ROUND ?=
ROUND_FLAGS ?=

.PHONY: mutants mutation round

mutants: ## Seed bugs in the core and check that the tests catch each, and record that; needs redis-server
	go run ./mutants $(MUTANTS)

mutation: ## Mutate the protocol's Go and Lua mechanically, and record the score; needs redis-server, and resumes where it stopped
	go run ./mutants/mechanical $(MUTATION_FLAGS)

round: ## Try the bugs of mutants/rounds/$(ROUND).json against all tests of the core and the model, and record the score
	go run ./mutants/round $(ROUND_FLAGS) mutants/rounds/$(ROUND).json
