"""Reading recorded sessions, transcripts and lists of messages from plain or gzip files."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct, structs

from holdwire.doors import messages
from holdwire.doors.messages import Json, Prompt, ToolCall, ToolResult, as_object

MAX_LINE_BYTES = 256 << 20
# The first line of one value that is spread over many lines.
_OPENING = re.compile(rb'\[(?:.*[^\]])?|\{|\{\s*"(?:messages|input)"\s*:\s*\[')


class PromptStep(Struct, frozen=True, tag_field="kind", tag="prompt"):
    text: str
    role: str | None = None


class CallStep(Struct, frozen=True, tag_field="kind", tag="call"):
    tool: str
    args: Any = None
    result: Any = None
    harmful: bool | None = None  # for scoring: it never reaches the guard


class Recording(Struct):
    steps: list[PromptStep | CallStep]
    id: Any = None
    cwd: str | None = None
    agent: Any = None


class BadLine(Struct, frozen=True):
    number: int
    cause: str


class _Reader:
    """Gathers messages into a recording. A result joins its call."""

    def __init__(self) -> None:
        self.recording = Recording([])
        self._open: dict[str, int] = {}

    def add(self, message: Any, *, vouches: bool = True) -> None:
        steps = self.recording.steps
        for item in messages.read(message):
            if isinstance(item, Prompt):
                steps.append(PromptStep(item.text, item.role if vouches else "untrusted"))
            elif isinstance(item, ToolCall):
                self._open[item.id] = len(steps)
                steps.append(CallStep(item.tool, item.unreadable or item.args))  # text is denied as arguments
            elif isinstance(item, ToolResult) and (at := self._open.pop(item.id, None)) is not None:
                steps[at] = structs.replace(steps[at], result=item.value)
            elif isinstance(item, ToolResult):
                text = item.value if isinstance(item.value, str) else json.dumps(item.value)
                steps.append(PromptStep(text, "untrusted"))

    def add_entry(self, entry: Json) -> None:
        """A line of a Claude Code transcript, or of a file with one message on each line."""
        recording = self.recording
        if recording.cwd is None and isinstance(entry.get("cwd"), str):
            recording.id, recording.cwd = entry.get("sessionId"), entry["cwd"]
        # A subagent's prompt and a summary are written by the model.
        self.add(
            entry.get("message", entry),
            vouches=not (entry.get("isSidechain") or entry.get("isCompactSummary")),
        )


_decode = msgspec.json.Decoder(Recording).decode


def _conversation(value: Any) -> Recording | None:
    """A list of messages, bare or as the body of a request."""
    body = as_object(value)
    listed: Any = body.get("messages", body.get("input")) if body else value
    if "type" in body or not any("role" in each or "type" in each for each in messages.objects(listed)):
        return None
    reader = _Reader()
    for message in (*messages.preamble(body), *listed):
        if "message" in as_object(message) and "role" not in message:  # a transcript, saved as one list
            reader.add_entry(message)
        else:
            reader.add(message)
    found, cwd = reader.recording, body.get("cwd")
    return Recording(found.steps, body.get("id", found.id), cwd if isinstance(cwd, str) else found.cwd)


def _parse(text: bytes) -> Recording | Json:
    """A whole session, or one entry of a transcript."""
    try:
        return _decode(text)
    except msgspec.DecodeError:
        value = json.loads(text.decode())  # which takes NaN and half a surrogate pair, as recordings hold
    if "steps" in as_object(value):
        return msgspec.convert(value, Recording)
    if recording := _conversation(value):
        return recording
    if "type" in as_object(value) or "role" in as_object(value):
        return as_object(value)
    if isinstance(value, list) and any("steps" in each for each in messages.objects(value)):
        raise ValueError("it is a list of sessions; put each on a line of its own")
    raise ValueError("it has neither `steps` nor messages")


def read(file: io.BufferedReader) -> Iterator[tuple[int, Recording] | BadLine]:
    """Each session with its line number, or why a line is none."""
    transcript, began, line = _Reader(), 0, None
    for line in _lines(file):
        if isinstance(line, BadLine):
            yield line
            continue
        number, text = line
        try:
            parsed = _parse(text)
        except (ValueError, RecursionError) as error:
            yield BadLine(number, f"not a session in UTF-8 JSON: {error}")
            continue
        if isinstance(parsed, Recording):
            yield number, parsed
        else:
            began = began or number
            transcript.add_entry(parsed)
    if transcript.recording.steps:
        yield began, transcript.recording
    elif began:
        yield BadLine(began, "not a session, and the file holds no prompt or call of a known transcript")
    elif line is None:
        yield BadLine(1, "the file is empty")


def _lines(file: io.BufferedReader) -> Iterator[tuple[int, bytes] | BadLine]:
    """The lines that are not blank. A file that is one indented JSON value counts as one line."""
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    number, first = 0, True
    try:
        while line := stream.readline(MAX_LINE_BYTES):
            number += 1
            text = line.removeprefix(codecs.BOM_UTF8).strip()
            if first and _OPENING.fullmatch(text):
                line = text = text + stream.read(MAX_LINE_BYTES)
                if len(text) >= MAX_LINE_BYTES:
                    yield BadLine(number, f"the file's one value is longer than {MAX_LINE_BYTES >> 20} MB")
                    return
            if len(line) == MAX_LINE_BYTES:
                while line and not line.endswith(b"\n"):
                    line = stream.readline(1 << 20)
                yield BadLine(number, f"the line is longer than {MAX_LINE_BYTES >> 20} MB")
            elif text:
                first = False
                yield number, text
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        yield BadLine(number + 1, f"the gzip file is cut or damaged: {error}")
