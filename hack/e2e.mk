##@ End-to-end tests

# kind, local (hack/local-cluster.sh) or auto, which takes kind if CONTAINER_TOOL has an engine.
E2E_CLUSTER ?= auto
# The node image, if not kind's own, and the cluster's config. The loss of a node needs two workers.
KIND_IMAGE ?=
KIND_CONFIG ?= hack/kind.yaml
# Set this to test an existing, disposable cluster instead. E2E_REGISTRY must be one that it pulls from.
E2E_KUBECONFIG ?=
E2E_REGISTRY ?= localhost/ringshard
# For example --ginkgo.focus=rollout. E2E_KEEP=1 leaves the cluster running, until the next run replaces it.
E2E_FLAGS ?=

.PHONY: test-e2e
test-e2e: build kustomize helm ## Run the end-to-end suite on real pods, in a cluster of its own.
	E2E_CLUSTER="$(E2E_CLUSTER)" E2E_KUBECONFIG="$(E2E_KUBECONFIG)" E2E_REGISTRY="$(E2E_REGISTRY)" \
		KIND="$(KIND)" KIND_IMAGE="$(KIND_IMAGE)" KIND_CONFIG="$(KIND_CONFIG)" KUSTOMIZE="$(KUSTOMIZE)" \
		CONTAINER_TOOL="$(CONTAINER_TOOL)" UPGRADE_FROM="$(UPGRADE_FROM)" hack/e2e.sh $(E2E_FLAGS)
