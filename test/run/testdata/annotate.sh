#!/bin/sh
# A controller in one pipeline: it marks each of its Secrets with the name that it is given.
set -eu
kubectl get secrets --all-namespaces --selector "$RINGSHARD_SELECTOR" --watch --no-headers \
  --output 'custom-columns=:.metadata.namespace,:.metadata.name,:.metadata.annotations.seen-by' |
  while read -r namespace name seen_by; do
    [ "$seen_by" = "$1" ] || kubectl annotate secret --namespace "$namespace" "$name" --overwrite "seen-by=$1"
  done
