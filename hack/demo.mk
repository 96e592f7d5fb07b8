##@ Demo

.PHONY: demo
demo: build setup-envtest ## Shard a controller on a local control plane. DEMO_FLAGS=--keep leaves it running.
	go build -o "$(LOCALBIN)/demo" ./test/demo
	@exec "$(LOCALBIN)/demo" $(DEMO_FLAGS)
