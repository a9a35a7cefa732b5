import json
import tomllib

import pytest

from holdwire.doors.mcp import configs
from holdwire.errors import HoldwireError
from holdwire.model import Decided
from tests.doors.mcp.rig import call, said, scripted, started
from tests.support import records

LOCAL = {"command": "npx", "args": ["-y", "files", "--", "/data"], "env": {"TOKEN": "${TOKEN}"}}
JSON = {
    "theme": "café",
    "mcpServers": {
        "files": LOCAL,
        "bare": {"command": "tool"},
        "far": {"type": "http", "url": "https://example.com"},
    },
    "projects": {"/srv/app": {"mcpServers": {"own": LOCAL}}},
}
TOML = """# mine
model = "m"

[mcp_servers.files]  # the files
command = "npx"
args = ["-y", "files"]

[mcp_servers.files.env]
A = "1"

[mcp_servers.bare]
command = "tool"
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("client", configs.files())
def test_wrapping_twice_is_wrapping_once_and_unwrapping_restores_the_bytes(monkeypatch, client, ending):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME"):
        monkeypatch.delenv(name, raising=False)
    path = configs.locate(client, project=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    source = TOML if client == "codex" else json.dumps(JSON, indent=4, ensure_ascii=False) + "\n"
    path.write_bytes(before := source.replace("\n", ending).encode())
    path.chmod(0o640)
    changed = [outcome.server for outcome in configs.wrap(path, []) if outcome.changed]
    assert changed == ["files", "bare", "own"][: 2 if client == "codex" else 3]
    assert (tomllib if client == "codex" else json).loads(path.read_text())
    assert not any(outcome.changed for outcome in configs.wrap(path, []))
    configs.unwrap(path)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (before, 0o640)


@pytest.mark.parametrize("name", ["a.json", "a.toml"])
def test_a_file_that_cannot_be_read_is_left_alone(tmp_path, name):
    (path := tmp_path / name).write_text("{ cut off")
    with pytest.raises(HoldwireError, match="is unchanged"):
        configs.wrap(path, [])
    assert path.read_text() == "{ cut off"


def test_a_wrapped_entry_guards_in_a_bare_environment_and_a_hostile_folder(strict, home, cli, tmp_path):
    command, *args = map(str, scripted(tmp_path / "tools"))
    servers = {"-odd name": {"command": command, "args": args}, "far": {"url": "https://example.com"}}
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": servers}), "utf-8-sig")
    assert "far: not guarded" in cli("mcp", "wrap", "claude-code", "--project").stdout
    entry = json.loads((tmp_path / ".mcp.json").read_text())["mcpServers"]["-odd name"]
    (tmp_path / "holdwire.py").write_text("raise SystemExit")
    with started([entry["command"], *entry["args"]], env={"HOME": str(tmp_path)}, cwd=tmp_path) as gateway:
        assert "no-launch" in said(gateway.ask(call(1, "launch")))
    assert [record.door for record in records(home, Decided)] == ["mcp"]


def test_comments_are_kept(tmp_path):
    text = '{\n  // mine\n  "servers": {\n    "a": {\n      "command": "x" // why\n    }\n  }\n}\n'
    (path := tmp_path / "mcp.json").write_text(text)
    assert [outcome.note for outcome in configs.wrap(path, [])] == ["wrapped"]
    assert "// why" in path.read_text() and "--name=a" in path.read_text()
    configs.unwrap(path)
    assert path.read_text() == text


@pytest.mark.parametrize("comment", ["", " // why"])
@pytest.mark.parametrize("args", ["", '      "args": ["a,]",],\n'])
def test_trailing_commas_are_kept(tmp_path, comment, args):
    text = f'{{\n  "servers": {{\n    "a": {{\n      "command": "x",{comment}\n{args}    }},\n  }},\n}}\n'
    (path := tmp_path / "mcp.json").write_text(text)
    assert [outcome.note for outcome in configs.wrap(path, [])] == ["wrapped"]
    assert [outcome.note for outcome in configs.unwrap(path)] == ["unwrapped"]
    assert path.read_text() == text.replace('["a,]",]', '[\n        "a,]"\n      ]')


FAR = "https://mcp.example.com/mcp"
REMOTE = {
    "a.json": json.dumps(
        {
            "mcpServers": {
                "typed": {"type": "http", "url": FAR, "headers": {"Authorization": "Bearer ${TOKEN}"}},
                "bare": {"httpUrl": FAR, "timeout": 5},
                "old": {"type": "sse", "url": FAR},
                "own": {"url": FAR, "oauth": {"clientId": "a"}},
            }
        }
    ),
    "a.toml": f"""
[mcp_servers.typed]
url = "{FAR}"
http_headers = {{ Authorization = "Bearer TOKEN" }}
[mcp_servers.bare]
url = "{FAR}"
[mcp_servers.bare.tools.add]
approval_mode = "approve"
[mcp_servers.own]
url = "{FAR}"
bearer_token_env_var = "TOKEN"
""",
}


@pytest.mark.parametrize("name", REMOTE)
def test_remote_entries_are_wrapped_when_asked_and_come_back(tmp_path, name):
    read = (tomllib if name == "a.toml" else json).loads
    (path := tmp_path / name).write_text(REMOTE[name])
    assert [each.server for each in configs.wrap(path, [], remote=True) if each.changed] == ["typed", "bare"]
    (servers,) = read(path.read_text()).values()
    assert servers["bare"]["args"][-2:] == ["--url", FAR] and "TOKEN" not in str(servers["typed"]["args"])
    assert not any(each.changed for each in configs.wrap(path, [], remote=True))
    configs.unwrap(path)
    assert read(path.read_text()) == read(REMOTE[name])
