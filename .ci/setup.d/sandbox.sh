#!/usr/bin/env bash
# bubblewrap, for the sandbox, and uv, which its tests run inside.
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
