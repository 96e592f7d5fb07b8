##@ Supported versions

KUBERNETES_VERSIONS ?= 1.31.4 1.32.3 1.33.4 1.34.3
# go.mod names the oldest, so that importing the library raises nobody's.
NEWEST_CONTROLLER_RUNTIME ?= v0.25.3

.PHONY: test-versions
test-versions: ## Run `make test` on each of KUBERNETES_VERSIONS, and with the newest controller-runtime.
	$(MAKE) --keep-going --jobs=1 $(addprefix test-kubernetes-,$(KUBERNETES_VERSIONS)) test-controller-runtime

test-kubernetes-%: $(LOCALBIN)/k8s-%/.installed
	KUBEBUILDER_ASSETS="$(<D)" $(MAKE) test

.PRECIOUS: $(LOCALBIN)/k8s-%/.installed
$(LOCALBIN)/k8s-%/.installed:
	hack/setup-envtest.sh "$(@D)" $* $(SETUP_ENVTEST_VERSION)
	@touch "$@"

# GOFLAGS also reaches the programs that the tests build. The tools must not get it, so they come first.
.PHONY: test-controller-runtime
test-controller-runtime: setup-envtest promtool helm
	cp go.mod "$(LOCALBIN)/newest.mod"
	cp go.sum "$(LOCALBIN)/newest.sum"
	export GOFLAGS=-modfile="$(LOCALBIN)/newest.mod"; \
	go get sigs.k8s.io/controller-runtime@$(NEWEST_CONTROLLER_RUNTIME); \
	go get "k8s.io/cli-runtime@$$(go list -m -f '{{.Version}}' k8s.io/client-go)"; \
	go mod tidy; \
	$(MAKE) test
