"""The table of coding clients: their hooks, their settings files, and what installing leaves to do."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from holdwire.clients import decode, encode
from holdwire.clients.events import Event, HookAnswer, HookOutput, Kind
from holdwire.errors import HoldwireError
from holdwire.text import did_you_mean


class Client(NamedTuple):
    name: str
    title: str
    programs: tuple[str, ...]
    decode: Callable[[str, Kind, dict[str, Any]], Event]
    encode: Callable[[str, Kind, HookAnswer], HookOutput]
    hooks: dict[str, Kind]
    entry: Callable[[str, int], dict[str, Any]]  # a hook's settings, from its command and time-out
    folder: str  # of the user's settings, under the home folder
    file: str
    project_file: str
    todo: tuple[str, ...]
    folder_variable: str = ""  # moves that folder
    home_variable: str = ""  # stands for the home folder, to this client
    transcripts: tuple[str, ...] = ()  # patterns, in the user's folder
    section: str = "hooks"  # the key that holds the hooks
    grouped: bool = True  # entries sit in groups with a matcher; otherwise the list is flat and versioned
    commented: bool = False  # the client allows comments in its settings
    managed: str = ""  # an administrator's file, whose hooks no project can switch off
    editor: bool = False  # its process also starts the user's own terminals and extensions

    def user_folder(self) -> Path:
        home = Path(os.environ.get(self.home_variable) or Path.home())
        return Path(os.environ.get(self.folder_variable) or home / self.folder).absolute()

    def settings(self, project: Path | None) -> Path:
        return project / self.project_file if project else self.user_folder() / self.file

    def refusal(self, hook: str, reason: str) -> HookOutput:
        return self.encode(hook, self.hooks.get(hook, "call"), HookAnswer("deny", reason))


def _blocking(command: str, seconds: int) -> dict[str, Any]:
    return {"type": "command", "command": command, "timeout": seconds, "onFailure": "block"}


def _system(on_linux: str, on_macos: str) -> str:
    return f"/Library/Application Support/{on_macos}" if sys.platform == "darwin" else f"/etc/{on_linux}"


_TABLE = (
    Client(
        "claude-code",
        "Claude Code",
        ("claude",),
        decode.claude_code,
        encode.claude_code,
        {
            "PreToolUse": "call",
            "PreSkillShellCommand": "call",
            "PostToolUse": "result",
            "PostToolUseFailure": "result",
            "UserPromptSubmit": "prompt",
            "PostCompact": "prompt",
            "SessionStart": "start",
            "ConfigChange": "settings",
        },
        _blocking,
        folder=".claude",
        folder_variable="CLAUDE_CONFIG_DIR",
        file="settings.json",
        project_file=".claude/settings.local.json",
        managed=_system("claude-code", "ClaudeCode") + "/managed-settings.d/holdwire.json",
        transcripts=("projects/*/*.jsonl", "projects/*/*/subagents/**/agent-*.jsonl"),
        todo=(
            "use version 2.1.295 or later: older ones run the tool when a hook is killed",
            "optional: so that no project's `disableAllHooks` switches them off, have root run"
            " `holdwire install --managed`",
        ),
    ),
    Client(
        "codex",
        "Codex CLI",
        ("codex",),
        decode.codex,
        encode.codex,
        {"PreToolUse": "call", "PostToolUse": "result", "UserPromptSubmit": "prompt"},
        _blocking,
        folder=".codex",
        folder_variable="CODEX_HOME",
        file="hooks.json",
        project_file=".codex/hooks.json",
        managed="/etc/codex/hooks.json",
        transcripts=("*sessions/**/rollout-*.jsonl", "*sessions/**/rollout-*.jsonl.zst"),  # archived ones too
        todo=("start Codex, open /hooks and trust Holdwire's hooks: until then Codex skips them",),
    ),
    Client(
        "cursor",
        "Cursor",
        ("cursor", "cursor-agent"),
        decode.cursor,
        encode.cursor,
        {
            "beforeShellExecution": "call",
            "beforeMCPExecution": "call",
            "preToolUse": "call",
            "postToolUse": "result",
            "postToolUseFailure": "result",
            "beforeReadFile": "result",
            "beforeSubmitPrompt": "prompt",
            "subagentStart": "start",
        },
        lambda command, seconds: {"command": command, "timeout": seconds, "failClosed": True},
        folder=".cursor",
        file="hooks.json",
        project_file=".cursor/hooks.json",
        grouped=False,
        managed=_system("cursor", "Cursor") + "/hooks.json",
        todo=("restart Cursor",),
        editor=True,
    ),
    Client(
        "gemini",
        "Gemini CLI",
        ("gemini",),
        decode.gemini,
        encode.gemini,
        {"BeforeTool": "call", "AfterTool": "result", "BeforeAgent": "prompt"},
        lambda command, seconds: {
            "name": "holdwire",
            "type": "command",
            "command": command,
            "timeout": seconds * 1000,
        },
        folder=".gemini",
        file="settings.json",
        project_file=".gemini/settings.json",
        commented=True,
        managed=_system("gemini-cli", "GeminiCli") + "/settings.json",
        home_variable="GEMINI_CLI_HOME",
        transcripts=("tmp/*/chats/**/*.jsonl", "tmp/*/chats/**/*.json"),
        todo=("restart Gemini CLI, and trust the folder that you work in",),
    ),
    Client(
        "copilot",
        "Copilot CLI",
        ("copilot",),
        decode.copilot,
        encode.copilot,
        {
            "preToolUse": "call",
            "postToolUse": "result",
            "postToolUseFailure": "result",
            "userPromptSubmitted": "prompt",
        },
        lambda command, seconds: {"type": "command", "bash": command, "timeoutSec": seconds},
        folder=".copilot",
        folder_variable="COPILOT_HOME",
        file="hooks/holdwire.json",
        project_file=".github/hooks/holdwire.json",
        grouped=False,
        managed="/etc/github-copilot/policy.d/holdwire.json",
        todo=("restart Copilot CLI",),
    ),
    Client(
        "antigravity",
        "Antigravity",
        ("agy", "antigravity"),
        decode.antigravity,
        encode.antigravity,
        {"PreToolUse": "call", "PostToolUse": "result"},
        lambda command, seconds: {"type": "command", "command": command, "timeout": seconds},
        folder=".gemini/config",
        file="hooks.json",
        project_file=".agents/hooks.json",
        section="holdwire",
        todo=("restart Antigravity",),
        editor=True,
    ),
)
CLIENTS = {client.name: client for client in _TABLE}


def named(name: str) -> Client:
    if client := CLIENTS.get(name.lower()):
        return client
    raise HoldwireError(
        f"unknown client `{name}`",
        help=did_you_mean(name, CLIENTS) or f"the clients are {', '.join(CLIENTS)}",
    )
