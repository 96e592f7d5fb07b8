version: "2"
run:
  allow-parallel-runners: true
  build-tags: [e2e, tutorial]
linters:
  default: none
  enable:
    - copyloopvar
    - errcheck
    - errorlint
    - ginkgolinter
    - gocyclo
    - govet
    - ineffassign
    - misspell
    - modernize
    - nakedret
    - revive
    - staticcheck
    - unconvert
    - unparam
    - unused
  settings:
    revive:
      rules:
        - name: comment-spacings
        - name: exported
    modernize:
      disable: [omitzero]
    staticcheck:
      dot-import-whitelist:
        - github.com/onsi/ginkgo/v2
        - github.com/onsi/gomega
formatters:
  enable: [gofmt, goimports]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
