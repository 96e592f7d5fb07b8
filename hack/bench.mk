##@ Benchmark

.PHONY: bench
bench: build setup-envtest ## Measure against the targets (Linux). BENCH_FLAGS=--help lists the options.
	go test -vet=off -run='^$$' -bench=. -count=3 ./internal/sharder/planner ./internal/shard/plan
	go test -vet=off -run='^$$' -bench=. -benchtime=50x ./internal/sharder/balance
	go build -o "$(LOCALBIN)/bench" ./test/bench
	@exec "$(LOCALBIN)/bench" $(BENCH_FLAGS)
