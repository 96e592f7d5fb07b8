#!/usr/bin/env bash
# Prints an overlay with another image, and changes no file of the checkout.
set -euo pipefail

kustomize=$1 overlay=$2 image=$3
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cd "$work"
"$kustomize" build "$root/config/overlays/$overlay" >resources.yaml
"$kustomize" create --resources resources.yaml
"$kustomize" edit set image "localhost/ringshard/$overlay=$image"
"$kustomize" build
