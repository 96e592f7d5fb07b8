##@ Simulation

SCHEDULES ?= 100000
SEED ?= 1

.PHONY: simulate
simulate: ## Run the hand-over protocol through SCHEDULES random schedules of faults, starting at SEED.
	go test -vet=off -count=1 -timeout=0 -v ./test/simulation -run '^TestSchedules$$' -schedules=$(SCHEDULES) -seed=$(SEED)
