##@ Chaos

CHAOS_DURATION ?= 20m
CHAOS_SEED ?= 0
UPGRADE_FROM ?= afd83b1
UPGRADE_DURATION ?= 3m

.PHONY: chaos
chaos: chaos-build ## Break real shards and sharders for CHAOS_DURATION, and check the promises. CHAOS_SEED repeats a schedule.
	@exec "$(LOCALBIN)/chaos" --duration=$(CHAOS_DURATION) --seed=$(CHAOS_SEED) $(CHAOS_FLAGS)

.PHONY: chaos-mutants
chaos-mutants: chaos-build ## Show that the chaos checker reports shards with a safeguard broken. MUTANTS selects some.
	@exec "$(LOCALBIN)/chaos" --mutants --seed=$(CHAOS_SEED) $(CHAOS_FLAGS) $(MUTANTS)

.PHONY: chaos-upgrade
chaos-upgrade: chaos-build ## Upgrade a ring from the git revision UPGRADE_FROM to this tree under faults, in both orders.
	@exec "$(LOCALBIN)/chaos" --upgrade-from=$(UPGRADE_FROM) --duration=$(UPGRADE_DURATION) --seed=$(CHAOS_SEED) $(CHAOS_FLAGS)

.PHONY: chaos-build
chaos-build: build setup-envtest
	go build -o "$(LOCALBIN)/chaos" ./test/chaos
