##@ Tools (installed into bin/ on first use)

# Tools that are built from source are pinned in hack/tools/go.mod.
KUBERNETES_VERSION ?= 1.34.3
GOLANGCI_LINT_VERSION ?= 2.12.2
SETUP_ENVTEST_VERSION = $(shell go list -m -f '{{.Version}}' sigs.k8s.io/controller-runtime)

CONTROLLER_GEN = $(LOCALBIN)/controller-gen
GOLANGCI_LINT = $(LOCALBIN)/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint

.PHONY: controller-gen
controller-gen: $(CONTROLLER_GEN) ## Install controller-gen.
$(CONTROLLER_GEN): hack/tools/go.mod
	go -C hack/tools build -o "$@" sigs.k8s.io/controller-tools/cmd/controller-gen
	@touch "$@"

GINKGO = $(LOCALBIN)/ginkgo

.PHONY: ginkgo
ginkgo: $(GINKGO) ## Install ginkgo, in the version that the suites use.
$(GINKGO): go.mod
	go build -o "$@" github.com/onsi/ginkgo/v2/ginkgo
	@touch "$@"

.PHONY: golangci-lint
golangci-lint: $(GOLANGCI_LINT) ## Install golangci-lint.
$(GOLANGCI_LINT):
	if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix "$(@:/bin/golangci-lint=)" --channel conda-forge golangci-lint=$(GOLANGCI_LINT_VERSION); \
	else \
		GOBIN="$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION); \
	fi

.PHONY: setup-envtest
setup-envtest: $(if $(KUBEBUILDER_ASSETS),,$(LOCALBIN)/k8s/.$(KUBERNETES_VERSION)) ## Install a control plane, unless KUBEBUILDER_ASSETS names one.
$(LOCALBIN)/k8s/.$(KUBERNETES_VERSION):
	hack/setup-envtest.sh "$(@D)" $(KUBERNETES_VERSION) $(SETUP_ENVTEST_VERSION)
	@touch "$@"

KUSTOMIZE_VERSION ?= 5.8.1
KIND_VERSION ?= 0.31.0
PROMETHEUS_MODULE_VERSION ?= v0.42.0

CRD_REF_DOCS = $(LOCALBIN)/crd-ref-docs
KUSTOMIZE = $(LOCALBIN)/kustomize-$(KUSTOMIZE_VERSION)/bin/kustomize
KIND = $(LOCALBIN)/kind-$(KIND_VERSION)/bin/kind
PROMTOOL = $(LOCALBIN)/promtool

# $(call prebuilt-or,CONDA-PACKAGE,COMMAND) makes the target, PREFIX/bin/PROGRAM.
define prebuilt-or
if command -v micromamba >/dev/null; then \
	micromamba create --yes --quiet --prefix "$(@D:/bin=)" --channel conda-forge $(1); \
else \
	export GOBIN="$(@D)"; $(2); \
fi
endef

.PHONY: crd-ref-docs
crd-ref-docs: $(CRD_REF_DOCS) ## Install the generator of the API reference.
$(CRD_REF_DOCS): hack/tools/go.mod
	go -C hack/tools build -o "$@" github.com/elastic/crd-ref-docs
	@touch "$@"

.PHONY: kustomize
kustomize: $(KUSTOMIZE) ## Install kustomize.
$(KUSTOMIZE):
	$(call prebuilt-or,kustomize=$(KUSTOMIZE_VERSION),go install sigs.k8s.io/kustomize/kustomize/v5@v$(KUSTOMIZE_VERSION))

.PHONY: kind
kind: $(KIND) ## Install kind.
$(KIND):
	$(call prebuilt-or,kubernetes-kind=$(KIND_VERSION),go install sigs.k8s.io/kind@v$(KIND_VERSION))

.PHONY: promtool
promtool: $(PROMTOOL) ## Install promtool.
$(PROMTOOL):
	hack/setup-promtool.sh "$@" $(PROMETHEUS_MODULE_VERSION)

HELM_VERSION ?= 4.2.0
GORELEASER_VERSION ?= 2.11.2
ACTIONLINT_VERSION ?= 1.7.12

HELM = $(LOCALBIN)/helm-$(HELM_VERSION)/bin/helm
GORELEASER = $(LOCALBIN)/goreleaser-$(GORELEASER_VERSION)/bin/goreleaser
ACTIONLINT = $(LOCALBIN)/actionlint-$(ACTIONLINT_VERSION)/bin/actionlint

# The tests find it as bin/helm.
.PHONY: helm
helm: $(HELM) ## Install Helm.
	@ln -sf "$(HELM)" "$(LOCALBIN)/helm"
$(HELM):
	$(call prebuilt-or,kubernetes-helm=$(HELM_VERSION),go install helm.sh/helm/v4/cmd/helm@v$(HELM_VERSION))

.PHONY: goreleaser
goreleaser: $(GORELEASER) ## Install GoReleaser.
$(GORELEASER):
	$(call prebuilt-or,goreleaser=$(GORELEASER_VERSION),go install github.com/goreleaser/goreleaser/v2@v$(GORELEASER_VERSION))

.PHONY: actionlint
actionlint: $(ACTIONLINT) ## Install actionlint.
$(ACTIONLINT):
	$(call prebuilt-or,actionlint=$(ACTIONLINT_VERSION),go install github.com/rhysd/actionlint/cmd/actionlint@v$(ACTIONLINT_VERSION))

KUBEBUILDER_VERSION ?= 4.16.0
KUBEBUILDER = $(LOCALBIN)/kubebuilder-$(KUBEBUILDER_VERSION)/kubebuilder

.PHONY: kubebuilder
kubebuilder: $(KUBEBUILDER) ## Install Kubebuilder.
$(KUBEBUILDER):
	GOBIN="$(@D)" go install sigs.k8s.io/kubebuilder/v4@v$(KUBEBUILDER_VERSION)
