##@ End-to-end tests

# kind, local (hack/local-cluster.sh) or auto, which takes kind if CONTAINER_TOOL has an engine.
E2E_CLUSTER ?= auto
# Set this to test an existing, disposable cluster instead. E2E_REGISTRY must be one that it pulls from.
E2E_KUBECONFIG ?=
E2E_REGISTRY ?= localhost/ringshard
# For example --ginkgo.focus=rollout. E2E_KEEP=1 leaves the cluster running.
E2E_FLAGS ?=

.PHONY: test-e2e
test-e2e: kustomize ## Run the end-to-end suite on real pods, in a cluster of its own.
	E2E_CLUSTER="$(E2E_CLUSTER)" E2E_KUBECONFIG="$(E2E_KUBECONFIG)" E2E_REGISTRY="$(E2E_REGISTRY)" \
		CONTAINER_TOOL="$(CONTAINER_TOOL)" KIND="$(KIND)" hack/e2e.sh $(E2E_FLAGS)
