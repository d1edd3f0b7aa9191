#!/usr/bin/env bash
# Builds the archives of a release, and their checksums, into dist/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

version=${1-}
if [[ ! $version =~ ^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]]; then
	echo "usage: deploy/release.sh VERSION [OS/ARCH...], with a version such as v1.2.3" >&2
	exit 2
fi
version=v${version#v}
shift
(($#)) || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p dist

archives=()
for platform; do
	name=flotilla-$version-${platform/\//-}
	mkdir "$stage/$name"
	CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} \
		go build -trimpath -ldflags "-s -w -X main.release=$version" -o "$stage/$name/flotilla" ./cmd/flotilla
	cp -R README.md CHANGELOG.md docs "$stage/$name"
	tar -C "$stage" -czf "dist/$name.tar.gz" "$name"
	archives+=("$name.tar.gz")
	echo "dist/$name.tar.gz"
done
(cd dist && shasum -a 256 "${archives[@]}" >"flotilla-$version-SHA256SUMS")
echo "dist/flotilla-$version-SHA256SUMS"
