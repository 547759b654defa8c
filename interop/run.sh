#!/bin/sh
# run.sh [node --test args]: runs acpd against published agents and clients, on a mock model. Linux only.
#   run.sh                                       everything
#   run.sh --test-name-pattern=gemini            the tests of one agent
#   run.sh interop/acpx.test.mjs                 one file
# ACPD names the binary [target/release/acpd], and ACPD_PEERS the folder for the peers [~/.cache/acpd-peers].
set -eu
here=$(cd "$(dirname "$0")" && pwd)
ACPD=${ACPD:-$here/../target/release/acpd}
[ -x "$ACPD" ] || { echo "run.sh: there is no $ACPD; run cargo build --release, or set ACPD" >&2; exit 2; }
ACPD=$(realpath "$ACPD")
PEERS=$(realpath -m "${ACPD_PEERS:-$HOME/.cache/acpd-peers}")
export ACPD PEERS
"$here/peers/install.sh" "$PEERS" >/dev/null

case " $* " in
*".test.mjs "*) ;;
*) set -- "$@" "$here"/*.test.mjs ;;
esac
exec "$PEERS/node22/bin/node" --test --test-concurrency=1 --test-reporter=spec "$@"
