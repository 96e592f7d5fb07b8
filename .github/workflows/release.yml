name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  versions:
    uses: ./.github/workflows/versions.yml
  e2e:
    uses: ./.github/workflows/e2e.yml
  publish:
    needs: [versions, e2e]
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ github.ref_name }}
      DOWNLOADS: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - uses: actions/setup-go@v5
      with:
        go-version-file: go.mod
        cache: false
    - uses: docker/setup-buildx-action@v3
    - uses: docker/login-action@v3
      with:
        registry: ghcr.io
        username: ${{ github.actor }}
        password: ${{ github.token }}
    - run: make verify release release-images REGISTRY="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"
    - name: Publish the files
      env:
        GH_TOKEN: ${{ github.token }}
      run: gh release create "$VERSION" dist/* --verify-tag --generate-notes --prerelease=${{ contains(github.ref_name, '-') }}
