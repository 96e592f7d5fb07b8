##@ Simulation

SCHEDULES ?= 100000
SEED ?= 1

.PHONY: simulate
simulate: ## Run the hand-over protocol through SCHEDULES random schedules of faults, starting at SEED.
	go test -vet=off -count=1 -timeout=0 -v ./test/simulation -run '^TestSchedules$$' -schedules=$(SCHEDULES) -seed=$(SEED)

.PHONY: simulate-shards
simulate-shards: SCHEDULES = 200
simulate-shards: ## Do the same with whole shards, their caches and gates, and ring edits.
	go test -vet=off -count=1 -timeout=0 -v ./test/simulation/fullstack -run '^TestSchedules$$' -schedules=$(SCHEDULES) -seed=$(SEED)
