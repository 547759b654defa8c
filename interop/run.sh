#!/bin/sh
# run.sh [node --test args]: runs acpd against published agents and clients, on a mock model. Linux only.
#   run.sh                                       everything
#   run.sh --test-name-pattern=gemini            the tests of one agent
#   run.sh interop/acpx.test.mjs                 one file
# ACPD names the binary [target/release/acpd], and ACPD_PEERS the folder for the peers [~/.cache/acpd-peers].
# ASR_CHECK may name a program that checks Agent Session Record files.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=interop/peers/env.sh
. "$here/peers/env.sh"

case " $* " in
*".test.mjs "*) ;;
*) set -- "$@" "$here"/*.test.mjs ;;
esac
exec "$PEERS/node22/bin/node" --test --test-concurrency=1 --test-reporter=spec "$@"
