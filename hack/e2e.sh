#!/usr/bin/env bash
# Provides a cluster and the images, and runs test/e2e. Start it with `make test-e2e`.
set -euo pipefail
cd "$(dirname "$0")/.."

apps=(sharder checksum-controller namespace-controller)
export E2E_REGISTRY E2E_TAG=e2e
images=()
for app in "${apps[@]}"; do images+=("$E2E_REGISTRY/$app:$E2E_TAG"); done

for_each_image() {
  local i
  for i in "${!apps[@]}"; do make --no-print-directory "$@" APP="${apps[i]}" IMG="${images[i]}"; done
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

runner=()
case $E2E_CLUSTER in
existing)
  # The nodes may have an earlier run's images.
  E2E_TAG=e2e-$(date +%s) images=("${images[@]/%:e2e/:$E2E_TAG}")
  E2E_KUBECONFIG=$(realpath "$E2E_KUBECONFIG")
  for_each_image docker-build docker-push
  ;;
kind)
  make --no-print-directory kind
  export KIND_EXPERIMENTAL_PROVIDER=${CONTAINER_TOOL##*/}
  for_each_image docker-build-local
  E2E_KUBECONFIG=$PWD/bin/e2e.kubeconfig
  "$KIND" create cluster --name ringshard-e2e --kubeconfig "$E2E_KUBECONFIG" --wait 5m
  at_exit "$KIND" delete cluster --name ringshard-e2e --kubeconfig "$E2E_KUBECONFIG"
  for image in "${images[@]}"; do
    rm -f bin/e2e-image.tar
    "$CONTAINER_TOOL" save --output bin/e2e-image.tar "$image"
    "$KIND" load image-archive --name ringshard-e2e bin/e2e-image.tar
  done
  ;;
local)
  make --no-print-directory setup-envtest KUBEBUILDER_ASSETS=
  hack/local-cluster.sh up
  at_exit hack/local-cluster.sh down
  for_each_image docker-build-local CONTAINER_TOOL=buildah
  hack/local-cluster.sh load "${images[@]}"
  E2E_KUBECONFIG=$PWD/bin/local-cluster/admin.conf
  runner=(-exec "'$PWD/hack/local-cluster.sh' exec")
  ;;
*)
  echo "E2E_CLUSTER is '$E2E_CLUSTER'; it must be auto, kind or local" >&2
  exit 1
  ;;
esac

E2E_KUBECONFIG=$E2E_KUBECONFIG go test -vet=off -tags=e2e -count=1 -timeout=30m ${runner[@]+"${runner[@]}"} ./test/e2e -v -args --ginkgo.v "$@"
