##@ Demo

.PHONY: demo
demo: build setup-envtest ## Shard a controller on a local control plane. DEMO_FLAGS=--keep leaves it running.
	go build -o "$(LOCALBIN)/demo" ./test/demo
	@exec "$(LOCALBIN)/demo" $(DEMO_FLAGS)

.PHONY: cluster
cluster: ## Run a local control plane with a sharder and no ring, until Ctrl-C.
	@$(MAKE) --no-print-directory demo DEMO_FLAGS=--empty

.PHONY: test-tutorial
test-tutorial: build setup-envtest kubebuilder ## Run the commands of docs/tutorial.md against the last commit.
	PATH="$(dir $(KUBEBUILDER)):$$PATH" go test -vet=off -tags=tutorial -count=1 -timeout=30m -v ./test/tutorial
