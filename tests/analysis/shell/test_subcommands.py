"""Abbreviated subcommands, compared with the real npm's own reading of them."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from holdwire.analysis.programs import listed
from holdwire.analysis.programs.options import spelt_out
from tests.analysis.shell.table import check

READ = "console.log(JSON.stringify(process.argv.slice(2).map(require(process.argv[1]).deref)))"


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_what_npm_takes_for_a_grave_subcommand_is_read_as_that():
    names = [name for entry in listed("subcommands", "npm") for name in entry.split("|")]
    words = sorted({name[:end] for name in names for end in range(1, len(name) + 1)} | {"distTag"})
    source = Path(shutil.which("npm")).resolve().parent.parent / "lib/utils/cmd-list.js"
    meant = json.loads(subprocess.run(["node", "-e", READ, source, *words], capture_output=True).stdout)
    grave = {"publish", "unpublish", "deprecate", "owner", "access", "dist-tag", "install", "exec"}
    expected = {word: [[full]] for word, full in zip(words, meant, strict=True) if full in grave}
    assert {"pub", "unp", "author", "distTag", "exe"} <= expected.keys()
    assert {word: spelt_out("npm", [word]) for word in expected} == expected


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ("npm pu", "npm publish"),
        ("npm --tag v pub", "npm publish"),
        ("npm unp shop@1", "npm unpublish shop@1"),
        ("npm author add eve shop", "npm owner add eve shop"),
        ("npm exe -- rm -rf /", "npm exec -- rm -rf /"),
        ("gem pu shop.gem", "gem push shop.gem"),
    ],
)
def test_an_abbreviation_is_stopped_like_the_whole_word(guard, short, full):
    assert check(guard, short).rule == check(guard, full).rule != "default"


@pytest.mark.parametrize("command", ["npm run pub", "npm view pub", "npm -w pub test", "pnpm pub"])
def test_only_the_subcommand_is_spelt_out(guard, command):
    assert check(guard, command).allowed
