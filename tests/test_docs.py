"""The manual's snippets and commands run, its policies load and its links lead somewhere.

Every `python`, `sh` and `console` block runs. What cannot run offline says so, with a comment that begins
`# needs`: at the end of one command, or as the first line of a block. That is only parsed.

The examples of the released manual, in `released/manual`, run too wherever today's differ from them.
"""

import ast
import gzip
import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from holdwire import Guard, cli, policy
from holdwire.repo import settings
from holdwire.repo.view import FileTree

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
RELEASED = sorted(ROOT.glob("tests/released/manual/*.md"))
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS = "# needs "
# So that a forgotten comment fails the test, and does not change the machine.
HARMLESS = {"holdwire", "curl", "export", "mkdir", "printf", "ruff", "tar", "umask"}
RANDOM = re.compile("[0-9a-f]{16,}")
# Only loopback, and no process outlives the page.
APART = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
LOOPBACK = f"PYTHONPATH='{ROOT}' python -c 'from tests.doors.hooks.scripted import *; raise_loopback()'"


def fenced(page, *languages):
    return [code for marked, code in FENCE.findall(page.read_text()) if marked in languages]


def title(page):
    return f"released-{page.name}" if page in RELEASED else page.name


def blocks(language, start=""):
    found = {}
    for page in PAGES + RELEASED:
        for number, code in enumerate(fenced(page, language)):
            if code.startswith(start):
                found.setdefault(code, pytest.param(code, id=f"{title(page)}-{number}"))
    return list(found.values())


@pytest.mark.parametrize("code", blocks("python"))
def test_a_snippet_runs(code, tmp_path, monkeypatch, home):
    if code.startswith(NEEDS):
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "Guard":
                inspect.signature(Guard).bind(*node.args, **{each.arg: each for each in node.keywords})
        return
    monkeypatch.chdir(tmp_path)
    scope = {}
    exec(code, scope)
    scope["guard"].close()
    assert list(home.glob("ledger/**/*.jsonl"))


@pytest.mark.parametrize("code", blocks("yaml", "version: 1"))
def test_a_policy_loads(code):
    assert policy.parse(code).version


@pytest.mark.parametrize("code", blocks("yaml", f"# {settings.FILE}"))
def test_the_repository_gates_settings_load(code, tmp_path):
    (tmp_path / settings.FILE).write_text(code)
    assert settings.load(FileTree(tmp_path)).boundaries


def shell(page):
    """A page's commands that run, those that do not, and the output that it shows."""
    runs, waits, shown = [], [], []
    for language, code in FENCE.findall(page.read_text()):
        lines = code.replace("\\\n", "").splitlines() if language in ("sh", "console") else ()
        for line in lines:
            if language == "console" and not line.startswith(("$ ", "#")):
                shown.append(line)
            elif line.strip() and not line.startswith("#"):
                (waits if code.startswith(NEEDS) or NEEDS in line else runs).append(line.removeprefix("$ "))
    return runs, waits, shown


def givens(page):
    """The recording and the policy that the page's own manual shows."""
    manual = page.parent if page in RELEASED else ROOT / "docs"
    return fenced(manual / "replay.md", "json")[0], fenced(manual / "policy.md", "yaml")[0]


def pages(essence):
    """The pages that have anything to try. Of several that would try the same, the first."""
    found = {}
    for page in PAGES + RELEASED:
        if tried := essence(page):
            found.setdefault(repr(tried), pytest.param(page, id=title(page)))
    return list(found.values())


def furnish(page, work, user):
    """What the manual takes its reader to have: a project, a policy, recordings and a client's settings."""
    recording, rules = givens(page)
    said = {"type": "user", "sessionId": "s", "cwd": "/srv/app", "message": {"role": "user", "content": "Hi"}}
    files = {
        work / "holdwire.yaml": rules,
        work / "pyproject.toml": '[project]\nname = "app"\nversion = "1"\n',
        work / "tests/test_app.py": "def test_sum():\n    assert sum([1, 2]) == 3\n",
        user / ".claude.json": json.dumps({"mcpServers": {"files": {"command": "files-server"}}}),
        user / ".claude/projects/app/s.jsonl": json.dumps(said),
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (work / "sessions.jsonl.gz").write_bytes(gzip.compress(json.dumps(json.loads(recording)).encode()))
    subprocess.run(["git", "init", "-q", work], check=True)
    with Guard() as guard:
        guard.session().check("shell", {"command": "rm -rf ~"})


@pytest.mark.parametrize("page", pages(lambda page: shell(page)[0] and (shell(page), givens(page))))
def test_a_page_s_commands_run(page, tmp_path, home):
    if not (shutil.which("unshare") and subprocess.run([*APART, "true"]).returncode == 0):
        pytest.skip("namespaces are not available")
    runs, _, shown = shell(page)
    assert {program for line in runs for program, *_ in programs(line)} <= HARMLESS
    furnish(page, tmp_path, Path.home())
    if any("127.0.0.1" in line for line in runs):
        runs.insert(0, LOOPBACK)
    variables = {
        "HOME": str(Path.home()),
        "HOLDWIRE_HOME": str(home),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
    }
    done = subprocess.run(
        [*APART, "bash", "-exo", "pipefail", "-c", "\n".join([*runs, "exit"])],
        cwd=tmp_path,
        env=variables,
        input="",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert RANDOM.sub("", "\n".join(shown)) in RANDOM.sub("", done.stdout)


def words_of(line, **settings):
    words = shlex.shlex(line, punctuation_chars=True, **settings)
    words.whitespace_split = True
    return list(words)


def programs(line):
    """The simple commands of a line, without a wrapper that runs Holdwire as another user or elsewhere."""
    found = [[]]
    for word in words_of(re.sub(r" > \S+", "", line), posix=True):
        wrapped = found[-1][:1] in (["sudo"], ["docker"], ["holdwire"]) and Path(word).name == "holdwire"
        if wrapped:
            found[-1] = ["holdwire"]
        elif word in ("|", "&", "&&", ";", "(", ")"):
            found.append([])
        elif found[-1] or not re.match(r"\w+=", word):
            found[-1].append(word)
    return filter(None, found)


def parse(words):
    """Raises unless the real command line takes these words."""
    command, context = typer.main.get_command(cli.app), None
    while True:
        context = command.make_context(command.name, words, context)
        words = [*getattr(context, "_protected_args", ()), *context.args]
        if not isinstance(command, typer.core.TyperGroup) or not words:
            return
        _, command, words = command.resolve_command(context, words)


@pytest.mark.parametrize("page", pages(lambda page: shell(page)[1]))
def test_commands_that_need_a_service_parse(page):
    lines = shell(page)[1]
    assert subprocess.run(["bash", "-n", "-c", "\n".join(lines)]).returncode == 0
    for program, *words in (found for line in lines for found in programs(line)):
        if program == "holdwire":
            parse(words)
        elif program == "make":
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()


def unknown_words(mention):
    """Of a command in running text, which may leave its arguments out."""
    _, name, *rest = words_of(mention)
    if name.startswith("-") or not name.islower():
        return []
    if name not in cli.COMMANDS:
        return [name]
    command = cli.load(name)
    options = {"--help"}
    for word in rest:
        options.update(option for param in command.params for option in param.opts + param.secondary_opts)
        if word in ("--", "|", "&&", ";", ")"):
            break
        if isinstance(command, typer.core.TyperGroup) and word in command.commands:
            command = command.commands[word]
        elif re.fullmatch("--[a-z-]+", word) and word not in options:
            return [word]
    return []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_mentions_and_links_exist(page):
    text = FENCE.sub("", page.read_text())
    mentions = re.findall(r"`(holdwire [^`]+)`", text)
    assert {mention: words for mention in mentions if (words := unknown_words(mention))} == {}
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_command_hides_in_another_kind_of_block(page):
    others = [code for marked, code in FENCE.findall(page.read_text()) if marked not in ("sh", "console")]
    assert re.findall(r"^(?:\$ |holdwire |pip ).*", "\n".join(others), re.MULTILINE) == []
