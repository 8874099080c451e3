#!/usr/bin/env bash
# Installs what is missing, and does nothing if all is there.
#   setup.sh packages LIST...       the Debian packages of third_party/packages-LIST.txt
#   setup.sh python FOLDER FILE...  a virtual environment with these requirements
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
  printf 'error: %s\n  help: %s\n' "$1" "$2" >&2
  exit 1
}

listed() {
  for list in "$@"; do grep -v '^#' "third_party/packages-$list.txt"; done
}

packages() {
  command -v cargo >/dev/null || fail "Rust is not installed" "install Rust 1.95 or later from https://rustup.rs"
  if ! command -v dpkg-query >/dev/null; then
    echo "note: this is not Debian, so install the likes of these yourself: $(listed "$@" | xargs)" >&2
    return
  fi
  local missing=() as_root=()
  for package in $(listed "$@"); do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  if [ "$(id -u)" -ne 0 ]; then
    command -v sudo >/dev/null || fail "Debian packages are missing" "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -q
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${missing[@]}" ||
    fail "apt could not install ${missing[*]}" "where your release lacks LLVM 22, add https://apt.llvm.org"
}

python() {
  local folder=$1
  shift
  [ -x "$folder/bin/pip" ] || python3 -m venv "$folder"
  for requirements in "$@"; do
    local installed
    installed="$folder/$(basename "$requirements")"
    cmp -s "$requirements" "$installed" && continue
    echo "Installing $requirements into $folder"
    # The lists are complete. Following dependencies would add gigabytes that a CPU never loads.
    "$folder/bin/pip" install -q --disable-pip-version-check --no-compile --no-deps -r "$requirements"
    cp "$requirements" "$installed"
  done
}

case "${1:-}" in
  packages | python) "$@" ;;
  *) fail "unknown command '${1:-}'" "see the top of $0" ;;
esac
