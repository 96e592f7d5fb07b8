##@ Images and deployment (APP is sharder, checksum-controller or namespace-controller)

APP ?= sharder
IMG ?= localhost/ringshard/$(APP):dev
CONTAINER_TOOL ?= docker
KUBECTL ?= kubectl
ignore-not-found ?= false

RENDER = hack/render.sh "$(KUSTOMIZE)" "$(APP)" "$(IMG)"
INSTALLER = dist/$(if $(filter sharder,$(APP)),install,$(APP)).yaml
RING_CRD = $(KUBECTL) get --ignore-not-found --output=name crd/controllerrings.ringshard.dev
DELETE = $(KUBECTL) delete --ignore-not-found=$(ignore-not-found)
AWAIT_CRDS = $(KUBECTL) wait --for=condition=Established crd/controllerrings.ringshard.dev crd/ringassignments.ringshard.dev

.PHONY: docker-build
docker-build: ## Build the image IMG of APP, or of any other directory of cmd/. Docker needs BuildKit.
	$(CONTAINER_TOOL) build $(if $(BASE_IMAGE),--build-arg "BASE_IMAGE=$(BASE_IMAGE)") --build-arg "BINARY=$(APP)" --build-arg "VERSION=$(VERSION)" --tag "$(IMG)" .

.PHONY: docker-build-local
docker-build-local: ## Build the same image from a binary compiled here. Pulls nothing.
	GOOS=linux go build -ldflags="-s -X github.com/ringshard/ringshard/internal/kube/buildinfo.stamp=$(VERSION)" -o "bin/image/$(APP)" "./cmd/$(APP)"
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
	$(DELETE) -f config/crd/bases

.PHONY: deploy
deploy: check-overlay kustomize ## Deploy APP with the image IMG to kubectl's current cluster.
	$(if $(filter sharder,$(APP)),,@crd=$$($(RING_CRD)); [ -n "$$crd" ] || { echo "Deploy the sharder first: make deploy" >&2; exit 1; })
	$(RENDER) | $(KUBECTL) apply -f -
	$(if $(filter sharder,$(APP)),$(AWAIT_CRDS))

.PHONY: undeploy
undeploy: check-overlay kustomize $(if $(filter sharder,$(APP)),delete-rings) ## Remove APP. Removing the sharder deletes every ring.
ifeq ($(APP),sharder)
	$(RENDER) | $(DELETE) -f -
else
	@# Once the sharder is removed, kubectl cannot name the ring, not even to find it gone.
	crd=$$($(RING_CRD)); \
	if [ -n "$$crd" ]; then $(RENDER) | $(DELETE) -f -; else \
		$(DELETE) clusterrole "ringshard-ring-$(APP:-controller=)"; \
		"$(KUSTOMIZE)" build "config/overlays/$(APP)/controller" | $(DELETE) -f -; \
	fi
endif

# The garbage collector cannot follow an owner reference once the owner's CRD is gone, so the webhook
# configurations are not left to it. The rings go first, or the sharder would make them again.
.PHONY: delete-rings
delete-rings:
	crd=$$($(RING_CRD)); \
	if [ -n "$$crd" ]; then $(KUBECTL) delete controllerrings.ringshard.dev --all; fi
	$(KUBECTL) delete mutatingwebhookconfigurations --selector=ringshard.dev/ring --ignore-not-found

.PHONY: check-overlay
check-overlay:
	@test -f "config/overlays/$(APP)/kustomization.yaml" || { echo "APP must be one of: $(notdir $(wildcard config/overlays/*))" >&2; exit 1; }

manifests: sharder-rbac api-docs

.PHONY: sharder-rbac
sharder-rbac: controller-gen
	"$(CONTROLLER_GEN)" rbac:roleName=sharder paths=./internal/... paths=./cmd/sharder/... output:rbac:artifacts:config=config/rbac

.PHONY: api-docs
api-docs: crd-ref-docs
	"$(CRD_REF_DOCS)" --log-level=error --config=hack/api-docs.yaml --source-path=api --renderer=markdown --templates-dir=hack/api-docs --output-path=docs/api.md

test: promtool
