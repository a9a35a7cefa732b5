"""The files that come with a policy: test cases, and tool definitions to lint it against or to scan."""

import gzip
import json
import re
import sys
import zlib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from holdwire.errors import PolicyError
from holdwire.model import Verdict
from holdwire.policy.reader import YamlFile, read_text
from holdwire.policy.schema import YamlSection
from holdwire.policy.shape import fit

MAX_TOOL_BYTES = 32 * 1024 * 1024
_HELP = "give tools as JSON, such as the result of MCP's `tools/list`, or one on each line"
_VALUE = re.compile(r"\S")
_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters")


class CaseStep(YamlSection, frozen=True):
    """A prompt, or a call with the verdict that it must get."""

    prompt: str | None = None
    role: Literal["user", "system", "untrusted"] = "user"
    tool: str = ""
    args: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies an empty default)
    result: Any = None  # observed if the call runs
    expect: Verdict | None = None
    rule: str = ""
    approve: bool = False  # a person approves the hold, so that the call runs


class PolicyCase(YamlSection, frozen=True):
    name: str
    steps: Annotated[tuple[CaseStep, ...], msgspec.Meta(min_length=1)]
    agent: str = "default"
    cwd: str = "/srv/app"
    context: dict[str, Any] | None = None
    needs_prompt: bool = False


def load_cases(path: Path) -> tuple[PolicyCase, ...]:
    source = YamlFile(read_text(path), str(path))
    if not source.data or not isinstance(source.data, list):
        help = "each has a `name` and `steps`; give the policy itself with --policy"
        source.report((), "expected a list of cases", help)
        source.refuse_errors()
    cases = fit(source, tuple[PolicyCase, ...])
    for number, case in enumerate(cases):
        for at, step in enumerate(case.steps):
            if (step.prompt is None) != bool(step.tool):
                source.report((number, "steps", at), "a step has either `prompt` or `tool`")
            elif step.tool and not step.expect:
                source.report((number, "steps", at), "missing key `expect`", "use one of: allow, hold, deny")
    source.refuse_errors()
    return cases


def read_tools(path: Path) -> list[dict[str, Any]]:
    """Definitions as JSON or JSON Lines, in the shapes of MCP, OpenAI or Anthropic. `-` is standard input."""
    try:
        opener = gzip.open if path.suffix == ".gz" else open
        with sys.stdin.buffer if str(path) == "-" else opener(path, "rb") as file:
            data = file.read(MAX_TOOL_BYTES + 1)
        if len(data) > MAX_TOOL_BYTES:
            raise PolicyError(f"`{path}` is larger than {MAX_TOOL_BYTES >> 20} MiB")
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise PolicyError(f"cannot read `{path}`: it is not UTF-8", _HELP) from None
    except (OSError, EOFError, zlib.error) as error:
        raise PolicyError(f"cannot read `{path}`: {getattr(error, 'strerror', '') or error}", _HELP) from None
    if not text.strip():
        raise PolicyError(f"`{path}` is empty, so there are no tools to check", _HELP)
    tools, at, line, decoder = [], 0, 1, json.JSONDecoder()
    while value := _VALUE.search(text, at):
        line += text.count("\n", at, value.start())
        try:
            found, at = decoder.raw_decode(text, value.start())
        except (ValueError, RecursionError) as error:
            place, cause = f"{path}:{getattr(error, 'lineno', line)}", getattr(error, "msg", error)
            raise PolicyError(f"{place}: it is not JSON: {cause}", _HELP) from None
        tools += _tools(f"{path}:{line}", found)
        line += text.count("\n", value.start(), at)
    return tools


def _tools(place: str, found: Any) -> list[dict[str, Any]]:
    found = _inside(_inside(found, "result"), "tools")
    tools = [_inside(entry, "function") for entry in (found if isinstance(found, list) else [found])]
    if not all(isinstance(tool, dict) and isinstance(tool.get("name"), str) for tool in tools):
        raise PolicyError(f"{place}: a tool has no `name`", _HELP)
    return tools


def _inside(value: Any, wrapper: str) -> Any:
    return value.get(wrapper, value) if isinstance(value, dict) and "name" not in value else value


def load_tools(*paths: Path) -> dict[str, dict[str, Any]]:
    """Each tool's schema, by name."""
    schemas = {}
    for tool in (each for path in paths for each in read_tools(path)):
        given: dict[str, Any] = next((tool[k] for k in _SCHEMA_KEYS if isinstance(tool.get(k), dict)), {})
        schemas[tool["name"]] = given if isinstance(given.get("properties"), dict) else {}
    return schemas
