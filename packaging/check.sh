#!/bin/sh
# Installs acpd from the archive of `just dist`, and from a git URL of HEAD, and runs the main job with each.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
cd "$scratch"

# The one that is installed, with a home of its own and nothing else in its environment.
acpd() { env -i HOME="$home" PATH=/usr/bin:/bin "$binary" "$@"; }
trap '[ -z "${binary:-}" ] || acpd stop >/dev/null; rm -rf "$scratch"' EXIT

# expect TEXT COMMAND...
expect() {
  wanted=$1
  shift
  output=$("$@")
  case $output in
  *"$wanted"*) ;;
  *) echo "check.sh: \`$*\` did not print $wanted, but: $output" >&2 && exit 1 ;;
  esac
}

api() {
  route=$1
  shift
  curl --fail --silent --show-error --noproxy '*' --header "Authorization: Bearer $token" "$url$route" "$@"
}

main_job() {
  binary=$1 home=$(mktemp -d "$scratch/home.XXXXXX") id=11111111-0000-4000-8000-000000000001
  url=$(acpd serve --background --port 0 --agent demo | grep -o 'http://[0-9.:]*')
  token=$(cat "$home/.local/state/acpd/token")
  expect '"sourcePersisted":true' api /session --data "{\"sessionId\":\"$id\",\"sourceType\":\"check\"}"
  expect 'You said: marmalade' acpd run --session $id marmalade
  expect "$url" acpd restart
  expect $id api '/sessions?sourceType=check'
  expect '<title>' api /
  acpd stop

  # With every process gone, the session is found by its text, and a branch of it knows the history.
  expect $id acpd sessions search marmalade --json
  expect marmalade acpd run --session "$(acpd sessions branch $id)" /recall
  acpd doctor
  acpd stop
}

(cd "$checkout/target/dist" && shasum -a 256 --check ./*.sha256)
mkdir archive
tar -xzf "$checkout"/target/dist/*.tar.gz -C archive --strip-components 1
expect 'package_name: tokio' cat archive/THIRD-PARTY-LICENSES.yaml
main_job "$scratch/archive/acpd"

# Other people's crates are reused. Ours are cleaned out, or cargo would take them as built from the clone.
mkdir target
cp -pR "$checkout/target/release" "$checkout/target/CACHEDIR.TAG" target
cargo clean --manifest-path "$checkout/Cargo.toml" --target-dir target --release --workspace
clone=acpd-check-$$
git clone --quiet "$checkout" $clone
cargo install --color never --locked --git "file://$scratch/$clone" --root cargo --target-dir target acpd 2>&1 | tee built
expect 'Compiling acpd-server' cat built
# The binary must need nothing that it was built from.
rm -r -f $clone "${CARGO_HOME:-$HOME/.cargo}"/git/db/$clone-* "${CARGO_HOME:-$HOME/.cargo}"/git/checkouts/$clone-*
[ "$(ls cargo/bin)" = acpd ]
main_job "$scratch/cargo/bin/acpd"
echo "Both installs work."
