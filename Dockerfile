# One image for each directory of cmd/: --build-arg BINARY=checksum-controller.
# It needs BuildKit (Docker with the buildx plugin), Podman or Buildah.
#
# BINARIES=prebuilt takes the binary from bin/image/ instead of compiling it here. That pulls nothing,
# so it works where there is no registry.
ARG BASE_IMAGE=docker.io/library/golang:1.26
ARG BINARIES=compiled

FROM --platform=$BUILDPLATFORM ${BASE_IMAGE} AS compiled
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG BINARY=sharder
ARG TARGETARCH
ARG VERSION
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOARCH=${TARGETARCH} go build -o /app \
    -ldflags="-s -X github.com/ringshard/ringshard/internal/kube/buildinfo.stamp=${VERSION}" ./cmd/${BINARY}

FROM scratch AS prebuilt
ARG BINARY=sharder
COPY bin/image/${BINARY} /app

FROM ${BINARIES} AS binaries

FROM scratch
COPY --from=binaries --chmod=0555 /app /app
USER 65532:65532
ENTRYPOINT ["/app"]
