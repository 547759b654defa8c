#!/bin/sh
# install.sh DIR: puts Node 22 and the packages of package.json in DIR (about a minute, 1.6 GB).
# A second run does nothing. The other scripts here find them through PEERS=DIR.
set -eu
[ $# -eq 1 ] || { echo "usage: install.sh DIR" >&2; exit 2; }
wanted=$(cd "$(dirname "$0")" && pwd)/package.json
mkdir -p "$1"
peers=$(cd "$1" && pwd)
bin=$peers/node22/bin

# 22.13 is the least that acpx accepts.
is_new_enough() {
  "$1" -e 'const [major, minor] = process.versions.node.split(".").map(Number); process.exit(major * 1000 + minor < 22013 ? 1 : 0)' 2>/dev/null
}

if ! is_new_enough "$bin/node"; then
  rm -rf "$peers/node22"
  if is_new_enough node; then
    # The binary itself: a version manager's shim would not work in the agents' emptied environment.
    mkdir -p "$bin"
    ln -s "$(node -p process.execPath)" "$bin/node"
  elif command -v micromamba >/dev/null; then
    micromamba create -y -q -p "$peers/node22" -c conda-forge nodejs=22 >&2
  else
    echo "install.sh: needs Node 22.13 or later, or micromamba to fetch it" >&2
    exit 1
  fi
fi

# The stamp is written last, so an install that was cut short runs again.
stamp=$peers/node_modules/.installed.json
if ! cmp -s "$wanted" "$stamp"; then
  cat "$wanted" >"$peers/package.json"
  PATH=$bin:$PATH npm install --prefix "$peers" --no-audit --no-fund >&2
  cat "$wanted" >"$stamp"
fi
echo "export PEERS='$peers' PATH='$bin':\"\$PATH\""
