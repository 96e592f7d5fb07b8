##@ Release

# The tag of this commit, or else a pre-release that names the commit.
VERSION ?= $(shell git describe --tags --match='v[0-9]*' --dirty 2>/dev/null || git describe --always --dirty --exclude='*' 2>/dev/null | sed 's/^/v0.0.0-g/')
# Where the released installer and chart find the images, and where the krew manifest finds the archives.
REGISTRY ?= localhost/ringshard
DOWNLOADS ?= https://github.com/ringshard/ringshard/releases/download/$(VERSION)

.PHONY: release
release: kustomize goreleaser helm ## Write the CLI's archives, the installer, the chart and a krew manifest of VERSION into dist/.
	@[[ "$(VERSION)" =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$$ ]] || { echo "VERSION is '$(VERSION)'; it must look like v1.2.3 or v1.2.3-rc.1" >&2; exit 1; }
	rm -rf bin/release && mkdir -p bin/release
	hack/render.sh "$(KUSTOMIZE)" sharder "$(REGISTRY)/sharder:$(VERSION)" >bin/release/install.yaml
	cp -R config/chart bin/release/chart
	sed 's|localhost/ringshard/|$(REGISTRY)/|' config/chart/values.yaml >bin/release/chart/values.yaml
	"$(HELM)" package bin/release/chart --version "$(VERSION:v%=%)" --app-version "$(VERSION)" --destination bin/release
	VERSION="$(VERSION)" DOWNLOADS="$(DOWNLOADS)" "$(GORELEASER)" release --snapshot --clean --timeout=2h
	rm -rf dist && mkdir dist
	cp bin/release/{install.yaml,*.tgz} bin/goreleaser/{*.tar.gz,*.zip,checksums.txt,krew/ringshard.yaml} dist/

.PHONY: release-images
release-images: ## Build the images of VERSION for amd64 and arm64, and push them to REGISTRY. Needs Docker's buildx.
	for app in sharder ringshard; do \
		docker buildx build --platform linux/amd64,linux/arm64 --build-arg "BINARY=$$app" --build-arg "VERSION=$(VERSION)" \
			--tag "$(REGISTRY)/$$app:$(VERSION)" --push .; \
	done

manifests: chart

.PHONY: chart
chart: crds sharder-rbac kustomize
	rm -rf config/chart/generated
	mkdir -p config/chart/generated/{sharder,monitoring}
	"$(KUSTOMIZE)" build config/overlays/sharder --output config/chart/generated/sharder
	"$(KUSTOMIZE)" build config/monitoring --output config/chart/generated/monitoring

.PHONY: lint-workflows
lint-workflows: actionlint ## Check the GitHub workflows.
	"$(ACTIONLINT)"

lint: lint-workflows
test: helm
