##@ Chaos

CHAOS_DURATION ?= 20m
CHAOS_SEED ?= 0

.PHONY: chaos
chaos: chaos-build ## Break real shards and sharders for CHAOS_DURATION, and check the promises. CHAOS_SEED repeats a schedule.
	@exec "$(LOCALBIN)/chaos" --duration=$(CHAOS_DURATION) --seed=$(CHAOS_SEED) $(CHAOS_FLAGS)

.PHONY: chaos-mutants
chaos-mutants: chaos-build ## Show that the chaos checker reports shards with a safeguard broken. MUTANTS selects some.
	@exec "$(LOCALBIN)/chaos" --mutants --seed=$(CHAOS_SEED) $(CHAOS_FLAGS) $(MUTANTS)

.PHONY: chaos-build
chaos-build: build setup-envtest
	go build -o "$(LOCALBIN)/chaos" ./test/chaos
