#!/bin/sh
# Packs target/release/acpd as target/dist/acpd-VERSION-TARGET.tar.gz. `just dist` builds it first.
set -eu
cd "$(dirname "$0")/.."
name=$(target/release/acpd --version | tr ' ' -)-$(rustc --print host-tuple)
stage=target/dist/$name

rm -rf target/dist
mkdir -p "$stage/completions" "$stage/sdk/typescript"
cp -R target/release/acpd README.md CHANGELOG.md LICENSE-APACHE LICENSE-MIT docs schemas "$stage"
cp sdk/typescript/README.md "$stage/sdk/typescript"
for shell in bash fish zsh; do
  target/release/acpd completions $shell >"$stage/completions/acpd.$shell"
done
cargo bundle-licenses --prefer MIT --format yaml --output "$stage/THIRD-PARTY-LICENSES.yaml"

cd target/dist
tar -czf "$name.tar.gz" "$name"
rm -r "$name"
shasum -a 256 "$name.tar.gz" >"$name.tar.gz.sha256"
echo "$PWD/$name.tar.gz"
