name: Versions

on:
  schedule:
  - cron: "17 3 * * 1"
  workflow_dispatch:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # The minimum, and the three newest. setup-envtest takes the latest patch of each.
        target: [kubernetes-1.31.0, kubernetes-1.36.0, kubernetes-1.37.0, kubernetes-1.38.0, controller-runtime]
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - uses: actions/setup-go@v5
      with:
        go-version-file: go.mod
        cache-dependency-path: "**/go.sum"
    - run: make test-${{ matrix.target }}
