#!/usr/bin/env bash
# The real coding clients that the hooks are tested against.
set -euo pipefail

packages=(@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0 @github/copilot@1.0.102)
if [ "$(cat .tools/clients/installed 2>/dev/null)" != "${packages[*]}" ]; then
  npm install --prefix .tools/clients --no-audit --no-fund --no-package-lock "${packages[@]}"
  echo "${packages[*]}" >.tools/clients/installed
fi
