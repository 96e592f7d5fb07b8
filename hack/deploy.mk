##@ Images and deployment (APP is sharder, checksum-controller or namespace-controller)

APP ?= sharder
IMG ?= localhost/ringshard/$(APP):dev
CONTAINER_TOOL ?= docker
KUBECTL ?= kubectl
ignore-not-found ?= false

RENDER = hack/render.sh "$(KUSTOMIZE)" "$(APP)" "$(IMG)"
INSTALLER = dist/$(if $(filter sharder,$(APP)),install,$(APP)).yaml
AWAIT_CRDS = $(KUBECTL) wait --for=condition=Established crd/controllerrings.ringshard.dev crd/ringassignments.ringshard.dev

.PHONY: docker-build
docker-build: ## Build the image IMG of APP, or of any other directory of cmd/.
	$(CONTAINER_TOOL) build $(if $(BASE_IMAGE),--build-arg "BASE_IMAGE=$(BASE_IMAGE)") --build-arg "BINARY=$(APP)" --tag "$(IMG)" .

.PHONY: docker-build-local
docker-build-local: ## Build the same image from a binary compiled here. Pulls nothing.
	GOOS=linux go build -ldflags=-s -o "bin/image/$(APP)" "./cmd/$(APP)"
	$(CONTAINER_TOOL) build --build-arg BINARIES=prebuilt --build-arg "BINARY=$(APP)" --tag "$(IMG)" .

.PHONY: docker-push
docker-push: ## Push IMG.
	$(CONTAINER_TOOL) push "$(IMG)"

.PHONY: build-installer
build-installer: check-overlay kustomize ## Write APP with the image IMG as one file into dist/.
	mkdir -p dist
	$(RENDER) >"$(INSTALLER)"

.PHONY: install
install: ## Install only the CRDs into kubectl's current cluster.
	$(KUBECTL) apply -f config/crd/bases
	$(AWAIT_CRDS)

.PHONY: uninstall
uninstall: delete-rings ## Delete every ring and the CRDs.
	$(KUBECTL) delete --ignore-not-found=$(ignore-not-found) -f config/crd/bases

.PHONY: deploy
deploy: check-overlay kustomize ## Deploy APP with the image IMG to kubectl's current cluster.
	$(if $(filter sharder,$(APP)),,@$(KUBECTL) get crd/controllerrings.ringshard.dev >/dev/null || { echo "Deploy the sharder first: make deploy" >&2; exit 1; })
	$(RENDER) | $(KUBECTL) apply -f -
	$(if $(filter sharder,$(APP)),$(AWAIT_CRDS))

.PHONY: undeploy
undeploy: check-overlay kustomize $(if $(filter sharder,$(APP)),delete-rings) ## Remove APP. Removing the sharder deletes every ring.
	$(RENDER) | $(KUBECTL) delete --ignore-not-found=$(ignore-not-found) -f -

# The garbage collector cannot follow an owner reference once the owner's CRD is gone, so the rings,
# and with them their webhook configurations, go first.
.PHONY: delete-rings
delete-rings:
	crd=$$($(KUBECTL) get --ignore-not-found --output=name crd/controllerrings.ringshard.dev); \
	if [ -n "$$crd" ]; then $(KUBECTL) delete controllerrings.ringshard.dev --all --cascade=foreground; fi

.PHONY: check-overlay
check-overlay:
	@test -f "config/overlays/$(APP)/kustomization.yaml" || { echo "APP must be one of: $(notdir $(wildcard config/overlays/*))" >&2; exit 1; }

manifests: sharder-rbac api-docs

.PHONY: sharder-rbac
sharder-rbac: controller-gen
	"$(CONTROLLER_GEN)" rbac:roleName=sharder paths=./internal/... paths=./cmd/sharder/... output:rbac:artifacts:config=config/rbac

.PHONY: api-docs
api-docs: crd-ref-docs
	"$(CRD_REF_DOCS)" --log-level=error --config=hack/api-docs.yaml --source-path=api --renderer=markdown --output-path=docs/api.md

test: promtool
