import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdwire.analysis import packages
from tests.analysis.packages.helpers import analysis, values

INDEX = "https://mirror.example.net/simple"


@pytest.mark.parametrize(
    ("command", "targets", "inner"),
    [
        ("pip install -U 'Foo_Bar[x]>=1; os_name==\"nt\"' baz==2", "pypi:foo-bar pypi:baz", None),
        (".venv/bin/pip3.12 --cache-dir c install -t lib foo", "pypi:foo", None),
        ("pip install -e . '.[dev]' ./lib dist/x.whl x-1.tar.gz $NAME", "", None),
        ("pip install -- foo", "pypi:foo", None),
        ("pip uninstall foo", "", None),
        ("pip show install foo", "", None),
        ("pip install 'foo @ git+https://example.com/foo.git@v1'", "https://example.com/foo.git@v1", None),
        (f"pip install -Ui{INDEX} foo", f"pypi:foo {INDEX}", None),
        (f"pip install --extra-index {INDEX}", INDEX, None),
        (f"pip install --no-index -f wheels foo --proxy {INDEX}", "pypi:foo", None),
        (f"pip config --user set global.index-url {INDEX}", INDEX, None),
        (f"pip config set global.proxy {INDEX}", "", None),
        (f"uv add --group dev foo --index corp={INDEX}", f"pypi:foo {INDEX}", None),
        ("uv --directory api pip install -p 3.12 foo", "pypi:foo", None),
        ("uv tool install foo@latest", "pypi:foo", None),
        ("uv run --with foo,bar -p 3.12 pytest -i x", "pypi:foo pypi:bar", "pytest -i x"),
        ("uv run --with 'foo[a,b]>=1,<2' -- rm -r x", "pypi:foo", "rm -r x"),
        ("uv run -m pip install foo", "", "python -m pip install foo"),
        ("uvx foo@1.2 check .", "pypi:foo", "foo check ."),
        ("uvx --from foo bar x", "pypi:foo", "bar x"),
        ("pipx run --spec foo==1 bar", "pypi:foo", "bar"),
        ("pipx inject env foo", "pypi:foo", None),
        ("pipx runpip env install foo", "pypi:foo", None),
        (f"pipx install foo --pip-args='-i {INDEX}'", f"pypi:foo {INDEX}", None),
        ("poetry add -G dev foo@^2 bar", "pypi:foo pypi:bar", None),
        ("poetry run pytest -x", "", "pytest -x"),
        (f"poetry source add corp {INDEX}", INDEX, None),
        ("npm i -D foo@^1 @a/b@2 c@npm:@d/e@1 ./f g@file:../g", "npm:foo npm:@a/b npm:@d/e", None),
        ("npm --prefix web install -w app Foo", "npm:Foo", None),
        ("npm --unheard-of value install foo", "npm:foo", None),
        ("npm install example/lib#v2", "https://github.com/example/lib", None),
        ("npm run install foo", "", None),
        ("npm test", "", None),
        ("npm init -y", "", None),
        ("npm create vite@latest app", "npm:create-vite", None),
        ("npm init @a/b", "npm:@a/create-b", None),
        ("npm init @a", "npm:@a/create", None),
        (f"npm exec foo --registry {INDEX} -- -x", f"npm:foo {INDEX}", "foo -x"),
        (f"npm ci --@a:registry={INDEX}", INDEX, None),
        (f"npm set registry={INDEX}", INDEX, None),
        ("npx -y @a/foo@1 --registry x", "npm:@a/foo", "foo --registry x"),
        ("npx -p foo -c 'bar x'", "npm:foo", "sh -c 'bar x'"),
        ("pnpm --filter web add -w foo", "npm:foo", None),
        ("pnpm dlx foo x", "npm:foo", "foo x"),
        ("pnpm exec rimraf dist", "", "rimraf dist"),
        ("yarn", "", None),
        ("yarn build foo", "", None),
        ("yarn workspace web add foo", "npm:foo", None),
        ("yarn global add foo", "npm:foo", None),
        (f"yarn config set npmRegistryServer {INDEX}", INDEX, None),
        ("bun a -d foo", "npm:foo", None),
        ("bunx --bun foo", "npm:foo", "foo"),
    ],
)
def test_reads(command, targets, inner):
    a = analysis()
    assert packages.from_command(shlex.split(command), a) == (inner and shlex.split(inner))
    assert values(a) == targets


WORDS = [
    "",
    *[
        "install",
        "add",
        "run",
        "exec",
        "create",
        "config",
        "set",
        "workspace",
        "--",
        "-",
        "-i",
        "-r",
        "-p",
        "--with",
        "@",
        "@a",
        "a/",
        "/",
        ".",
        "npm:",
        "x@",
        "\x00",
    ],
]


@given(st.sampled_from(sorted(packages.commands.MANAGERS)), st.lists(st.sampled_from(WORDS), max_size=6))
def test_any_words_are_read_without_error(program, words):
    inner = packages.from_command([program, *words], analysis())
    assert inner is None or 0 < len(inner) <= len(words) + 1
