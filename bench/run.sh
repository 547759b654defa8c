#!/bin/sh
# run.sh [NAME [PART...]]: runs bench/NAME.mjs, or every benchmark. Linux only, and best on an idle machine.
# ACPD names the binary [target/release/acpd], and ACPD_PEERS the folder for the peers [~/.cache/acpd-peers].
set -eu
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=interop/peers/env.sh
. "$here/../interop/peers/env.sh"

for name in ${1:-side-by-side scale interfaces export commit}; do
    [ "$name" != "${1:-}" ] || shift
    echo "== $name"
    "$PEERS/node22/bin/node" "$here/$name.mjs" "$@"
done
