#!/usr/bin/env bash
# PostgreSQL's programs. Tests start their own server with them, in a scratch folder.
set -euo pipefail

if ! compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null && [ ! -x .tools/postgres/bin/initdb ]; then
  if command -v apt-get >/dev/null; then
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends postgresql
  else
    micromamba create --yes --quiet --prefix "$PWD/.tools/postgres" --channel conda-forge postgresql
  fi
fi
