apiVersion: v2
name: ringshard
description: The sharder and the CRDs of Ringshard, which runs a Kubernetes controller as many active shards.
type: application
# `make release` sets both versions, and the image's repository.
version: 0.0.0-dev
appVersion: dev
kubeVersion: ">=1.31.0-0"
keywords: [controller, operator, sharding]
sources:
- https://github.com/ringshard/ringshard
