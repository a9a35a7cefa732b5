#!/usr/bin/env bash
# bubblewrap, for the sandbox, and uv and gh, which its tests run inside.
set -euo pipefail

if ! command -v bwrap >/dev/null; then
  as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends bubblewrap
fi

if [ ! -x .tools/sandbox/bin/uv ]; then
  python3 -m pip install --quiet --target .tools/sandbox uv
fi

if [ ! -x .tools/gh/bin/gh ]; then
  micromamba create --yes --quiet --prefix "$PWD/.tools/gh" --channel conda-forge gh
fi
