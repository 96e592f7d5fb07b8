SHELL = /usr/bin/env bash -o pipefail
.SHELLFLAGS = -ec

# Static binaries, and one build configuration for the Go cache to hold beside the race detector's.
export CGO_ENABLED = 0

LOCALBIN ?= $(CURDIR)/bin
PACKAGES ?= ./...
RACE ?= -race
# The suites mostly wait, so more of them run at once than a small machine has cores.
SUITES_AT_ONCE ?= 4
# Its specs are spread over as many processes, each with its own API server.
LONG_SUITE = pkg/shard
# These take longest, so they begin first.
SLOW_SUITES = test/stalls test/labels test/conformance test/chaos internal/sharderapp test/system test/cli test/simulation/fullstack
# These share nothing between goroutines, and would only take ten times as long under the race detector.
PURE_SUITES = internal/sharder/balance test/simulation

.PHONY: all
all: build

##@ General

.PHONY: help
help: ## Display this help.
	@awk 'BEGIN {FS = ":.*##"; printf "\nUsage:\n  make \033[36m<target>\033[0m\n"} /^[a-zA-Z_0-9-]+:.*?##/ { printf "  \033[36m%-18s\033[0m %s\n", $$1, $$2 } /^##@/ { printf "\n\033[1m%s\033[0m\n", substr($$0, 5) } ' $(MAKEFILE_LIST)

##@ Development

.PHONY: build
build: ## Build every binary into bin/.
	go build -o "$(LOCALBIN)/" ./cmd/...

.PHONY: test
test: build setup-envtest ginkgo ## Run the unit and envtest suites of PACKAGES with the race detector, or without if RACE is empty.
	@# In turn, since specs with short leases need a machine that is not overloaded.
	$(MAKE) --no-print-directory --keep-going -j1 test-long test-pure test-rest

test-long test-rest: export CGO_ENABLED = $(if $(RACE),1,0)
tested = $(shell go list $(PACKAGES))
pure = $(filter $(addprefix %/,$(PURE_SUITES)),$(tested))
slow = $(foreach suite,$(SLOW_SUITES),$(filter %/$(suite),$(tested)))
rest = $(strip $(slow) $(filter-out $(addprefix %/,$(LONG_SUITE) $(PURE_SUITES) $(SLOW_SUITES)),$(tested)))

.PHONY: test-long test-pure test-rest
# Ginkgo shows what a process has printed, such as the report of a race, only if that process ends early.
test-long: export GORACE = halt_on_error=1
test-long:
	$(if $(filter %/$(LONG_SUITE),$(tested)),"$(GINKGO)" $(RACE) --procs=$(SUITES_AT_ONCE) --vet=off --no-color --output-interceptor-mode=none --timeout=25m ./$(LONG_SUITE))
test-pure:
	$(if $(pure),go test -p=1 -vet=off -count=1 -timeout=20m $(pure))
test-rest:
	@$(if $(rest),go test $(RACE) -p=$(SUITES_AT_ONCE) -vet=off -count=1 -timeout=20m $(rest))

.PHONY: test-packed
test-packed: ## Run the conformance suite with every shard's cache packed.
	RINGSHARD_PACK=true $(MAKE) test PACKAGES=./test/conformance

.PHONY: manifests
manifests: crds ## Generate the CRDs, the sharder's RBAC, the API reference and the chart's objects.

.PHONY: crds
crds: controller-gen
	"$(CONTROLLER_GEN)" crd paths=./api/... output:crd:artifacts:config=config/crd/bases

.PHONY: generate
generate: controller-gen ## Generate the deep-copy methods.
	"$(CONTROLLER_GEN)" object:headerFile=hack/boilerplate.go.txt paths=./api/...

.PHONY: verify
verify: ## Fail if a generated file or a go.mod is out of date.
	@snapshot() { git ls-files -z --cached --others --exclude-standard | xargs -0 cksum 2>/dev/null || true; }; \
	before=$$(snapshot); \
	$(MAKE) --no-print-directory generate manifests; \
	diff <(echo "$$before") <(snapshot) || { echo "These files were stale. Commit them as they are now." >&2; exit 1; }
	go mod tidy -diff
	go -C hack/tools mod tidy -diff

.PHONY: fmt
fmt: ## Format the code.
	go fmt ./...

.PHONY: vet
vet: ## Type-check and vet all code.
	go vet -tags=e2e,tutorial ./...

.PHONY: lint
lint: golangci-lint ## Run golangci-lint on all code.
	"$(GOLANGCI_LINT)" run

include $(sort $(wildcard hack/*.mk))
