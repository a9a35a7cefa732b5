#!/usr/bin/env bash
# The compiler and the AI SDK that the TypeScript client is tested with, and an OpenID provider to sign in at.
set -euo pipefail

root=.tools/typescript
packages=(typescript@7.1.2 ai@7.1.21 zod@4.6.7 @types/node@22 @types/json-schema@7 oidc-provider@9.16.1)
if [ "$(cat "$root/installed" 2>/dev/null)" != "${packages[*]}" ]; then
  npm install --prefix "$root" --no-audit --no-fund --no-package-lock --loglevel error "${packages[@]}"
  echo "${packages[*]}" >"$root/installed"
fi

# Both need Node.js 22, which the MCP suite's script provides.
bash .ci/setup.d/mcp.sh
