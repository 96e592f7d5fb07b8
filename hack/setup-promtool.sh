#!/usr/bin/env bash
# Puts promtool at the given path: the one on the PATH, or the one in Debian's prometheus package
# (unpacked, not installed), or one built from the given module version, which takes some minutes.
# conda-forge's prometheus package has no promtool.
set -euo pipefail

target=$1 module=github.com/prometheus/prometheus@$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$(dirname "$target")"
cd "$work"

if found=$(command -v promtool); then
  cp "$found" "$target"
elif apt-get download -qq prometheus 2>/dev/null && dpkg-deb --extract prometheus_*.deb . && [[ -x usr/bin/promtool ]]; then
  mv usr/bin/promtool "$target"
else
  # The module has replace directives, which `go install` refuses.
  go mod download "$module"
  go -C "$(go env GOMODCACHE)/$module" build -o "$target" ./cmd/promtool
fi
