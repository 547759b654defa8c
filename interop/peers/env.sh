# shellcheck shell=sh disable=SC2154
# Installs the peers, and exports ACPD and PEERS. It is sourced by a script in a top folder, which sets `here`.
ACPD=${ACPD:-$here/../target/release/acpd}
[ -x "$ACPD" ] || { echo "there is no $ACPD; run cargo build --release, or set ACPD" >&2; exit 2; }
ACPD=$(realpath "$ACPD")
PEERS=$(realpath -m "${ACPD_PEERS:-$HOME/.cache/acpd-peers}")
export ACPD PEERS
"$here/../interop/peers/install.sh" "$PEERS" >/dev/null
