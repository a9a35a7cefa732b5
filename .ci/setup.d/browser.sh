#!/usr/bin/env bash
# The browsers that drive the console's tests, and the accessibility checker that they run in them.
set -euo pipefail

if ! command -v chromium >/dev/null || ! command -v firefox-esr >/dev/null; then
  as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends chromium firefox-esr fonts-inter fonts-jetbrains-mono
fi

if [ ! -f .tools/browser/node_modules/axe-core/axe.min.js ]; then
  npm install --silent --no-audit --no-fund --no-package-lock --prefix .tools/browser 'axe-core@^4.10'
fi
