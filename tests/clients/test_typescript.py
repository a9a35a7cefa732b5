"""The TypeScript client, built as its package and driven by the Vercel AI SDK against the real server."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.server.rig import serving
from tests.support import POLICY

ROOT = Path(__file__).parents[2]
MODULES = ROOT / ".tools/typescript/node_modules"
NODE = ROOT / ".tools/mcp/node/bin/node"
MORE = """\
tools: {read_log: {sanitize: true}}
approvals: {support: {remedy: "say that a colleague will look at request {id}"}}
"""


def node(*arguments, cwd, **variables):
    done = subprocess.run(
        [NODE, *arguments], cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(not (MODULES.exists() and NODE.exists()), reason="run .ci/setup.d/typescript.sh")
def test_the_client_and_the_manual_s_examples_compile_strictly_and_its_tests_pass(home, tmp_path):
    package = shutil.copytree(
        ROOT / "clients/typescript", tmp_path / "package", ignore=lambda *_: ["node_modules"]
    )
    (package / "node_modules").symlink_to(MODULES)
    examples = re.findall(r"```ts\n(.*?)```", (ROOT / "docs/typescript.md").read_text(), re.DOTALL)
    (package / "test/manual.ts").write_text("".join(examples))
    for project in ".", "test":
        node(MODULES / "typescript/bin/tsc", "--project", project, cwd=package)
    (home / "policy.yaml").write_text(POLICY + MORE)
    with serving(home) as rig:
        tokens = {role.upper(): secret for role, secret in rig.secrets.items()}
        report = node("--test-reporter=tap", "test/dist/client.test.js", cwd=package, URL=rig.url, **tokens)
    assert examples and "a backend runs the approved call once" in report and "# fail 0" in report
