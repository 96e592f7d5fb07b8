name: Image

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      matrix:
        app: [sharder, ringshard]
    env:
      APP: ${{ matrix.app }}
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - run: make docker-build IMG=candidate VERSION=v0.0.0-ci
    - run: docker run --rm candidate --version | grep --fixed-strings v0.0.0-ci
