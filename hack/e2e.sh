#!/usr/bin/env bash
# Provides a cluster and the images, and runs test/e2e. Start it with `make test-e2e`.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
  echo "$*" >&2
  exit 1
}

# The sources that the upgrade starts from. The go command leaves out a directory with its own go.mod.
old_tree=$PWD/bin/e2e-old
extract_old_tree() {
  git cat-file -e "$UPGRADE_FROM^{commit}" ||
    fail "this clone lacks UPGRADE_FROM=$UPGRADE_FROM; if it is shallow, run: git fetch --unshallow"
  rm -rf "$old_tree"
  mkdir -p "$old_tree"
  git archive "$UPGRADE_FROM" | tar -xf - -C "$old_tree"
}

images=()
build_image() { # TREE APP TAG MAKE-ARGUMENTS...
  images+=("$E2E_REGISTRY/$2:$3")
  make --no-print-directory -C "$1" APP="$2" IMG="$E2E_REGISTRY/$2:$3" "${@:4}"
}

build_images() {
  local app
  extract_old_tree
  for app in sharder checksum-controller namespace-controller; do build_image . $app "$E2E_TAG" "$@"; done
  # Left to itself, make would take the version from this checkout, which is around the old tree.
  for app in sharder checksum-controller; do build_image "$old_tree" $app "$E2E_TAG-old" "$@" VERSION=v0.0.0-old; done
}

at_exit() {
  # shellcheck disable=SC2064 # The command is known now.
  if [[ -z ${E2E_KEEP-} ]]; then trap "$(printf '%q ' "$@")" EXIT; fi
}

if [[ -n $E2E_KUBECONFIG ]]; then
  E2E_CLUSTER=existing
elif [[ $E2E_CLUSTER == auto ]]; then
  if [[ $CONTAINER_TOOL != *buildah ]] && "$CONTAINER_TOOL" info >/dev/null 2>&1; then E2E_CLUSTER=kind; else E2E_CLUSTER=local; fi
fi

export E2E_CLUSTER E2E_KUBECONFIG E2E_REGISTRY E2E_TAG=e2e
runner=()
case $E2E_CLUSTER in
existing)
  # The nodes may have an earlier run's images.
  E2E_TAG=e2e-$(date +%s)
  E2E_KUBECONFIG=$(realpath "$E2E_KUBECONFIG")
  build_images docker-build docker-push
  ;;
kind)
  [[ -f $KIND_CONFIG ]] || fail "KIND_CONFIG is '$KIND_CONFIG', which is not a file"
  make --no-print-directory kind
  export KIND_EXPERIMENTAL_PROVIDER=${CONTAINER_TOOL##*/}
  build_images docker-build-local
  E2E_KUBECONFIG=$PWD/bin/e2e.kubeconfig
  cluster=(cluster --name ringshard-e2e --kubeconfig "$E2E_KUBECONFIG")
  "$KIND" delete "${cluster[@]}"
  at_exit "$KIND" delete "${cluster[@]}"
  "$KIND" create "${cluster[@]}" --config "$KIND_CONFIG" --image "$KIND_IMAGE" --wait 5m
  for image in "${images[@]}"; do
    rm -f bin/e2e-image.tar
    "$CONTAINER_TOOL" save --output bin/e2e-image.tar "$image"
    "$KIND" load image-archive --name ringshard-e2e bin/e2e-image.tar
  done
  # kind waits for the control plane alone.
  kubectl --kubeconfig "$E2E_KUBECONFIG" wait nodes --all --for=condition=Ready --timeout=5m
  ;;
local)
  make --no-print-directory setup-envtest KUBEBUILDER_ASSETS=
  hack/local-cluster.sh down
  hack/local-cluster.sh up
  at_exit hack/local-cluster.sh down
  build_images docker-build-local CONTAINER_TOOL=buildah
  hack/local-cluster.sh load "${images[@]}"
  E2E_KUBECONFIG=$PWD/bin/local-cluster/admin.conf
  runner=(-exec "'$PWD/hack/local-cluster.sh' exec")
  ;;
*)
  fail "E2E_CLUSTER is '$E2E_CLUSTER'; it must be auto, kind or local"
  ;;
esac

go test -vet=off -tags=e2e -count=1 -timeout=50m ${runner[@]+"${runner[@]}"} ./test/e2e -v -args --ginkgo.v "$@"
