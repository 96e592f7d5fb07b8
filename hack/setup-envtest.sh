#!/usr/bin/env bash
# Puts kube-apiserver, etcd and kubectl into the given directory. They come from micromamba (with
# etcd built from source) if it is on the PATH, and otherwise from setup-envtest.
set -euo pipefail

dir=$1 version=$2 setup_envtest_version=$3
tools=$(cd "$(dirname "$0")/tools" && pwd)
rm -rf "$dir"
mkdir -p "$dir"

if command -v micromamba >/dev/null; then
  micromamba create --yes --quiet --prefix "$dir/.conda" --channel conda-forge \
    "kubernetes-server=$version" "kubernetes-client=$version"
  ln -s "$dir"/.conda/bin/kube* "$dir/"
  # conda-forge's etcd is too old for consistent reads from the API server's watch cache.
  go -C "$tools" build -o "$dir/etcd" go.etcd.io/etcd/server/v3
else
  assets=$(go run "sigs.k8s.io/controller-runtime/tools/setup-envtest@$setup_envtest_version" \
    use "${version%.*}" --bin-dir "$dir.downloads" --print path)
  ln -s "$assets"/* "$dir/"
fi
