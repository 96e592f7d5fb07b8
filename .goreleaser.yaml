# `make release` runs this. It only builds: .github/workflows/release.yml publishes.
version: 2
project_name: ringshard
dist: bin/goreleaser
snapshot:
  version_template: '{{ trimprefix .Env.VERSION "v" }}'
builds:
- main: ./cmd/ringshard
  env: [CGO_ENABLED=0]
  goos: [linux, darwin, windows]
  goarch: [amd64, arm64]
  flags: [-trimpath]
  ldflags: ["-s -X github.com/ringshard/ringshard/internal/kube/buildinfo.stamp={{ .Env.VERSION }}"]
  mod_timestamp: "{{ .CommitTimestamp }}"
archives:
- name_template: "ringshard_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
  files: [LICENSE]
  format_overrides:
  - goos: windows
    formats: [zip]
checksum:
  name_template: checksums.txt
  extra_files:
  - glob: bin/release/install.yaml
  - glob: bin/release/*.tgz
krews:
- repository: {owner: kubernetes-sigs, name: krew-index}
  skip_upload: true
  url_template: "{{ .Env.DOWNLOADS }}/{{ .ArtifactName }}"
  homepage: https://github.com/ringshard/ringshard
  short_description: Inspect controllers that Ringshard shards
  description: |
    Shows a ring's shards, their shares and the moves in progress, and which
    shard works on an object.
