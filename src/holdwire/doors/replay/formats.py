"""Reading recorded sessions, transcripts and lists of messages from plain, gzip or zstd files."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from holdwire.clients import messages
from holdwire.clients.messages import CARRIER, Json, as_object, objects
from holdwire.doors.replay.transcripts import CallStep, Recording, Transcript, is_entry

try:
    from compression import zstd  # type: ignore[import-not-found]
except ImportError:  # before Python 3.14
    from backports import zstd

MAX_LINE_BYTES = 256 << 20
DAMAGED = EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError
# The first line of one value that is spread over many lines.
_OPENING = re.compile(rb'\[(?:.*[^\]])?|\{|\{\s*"(?:messages|input)"\s*:\s*\[')


class BadLine(Struct, frozen=True):
    number: int
    cause: str
    is_empty: bool = False  # nothing is wrong with the file, but nothing was asked or called in it


_decode = msgspec.json.Decoder(Recording).decode
_JSON = json.JSONDecoder()  # which takes NaN and half a surrogate pair, as recordings hold
_BETWEEN = re.compile(r"[\s\0]*")
_UNREAD = "its tool calls are in a format that replay does not know"


def _conversation(value: Any) -> Recording | None:
    """A list of messages, bare or as the body of a request."""
    body = as_object(value)
    listed = objects(body.get("messages", body.get("input")) if body else value)
    if "type" in body or "projectHash" in body or not any(map(is_entry, listed)):
        return None
    transcript = Transcript()
    for message in (*messages.preamble(body), *listed):
        transcript.add(message)
    found, cwd = transcript.recording, body.get("cwd")
    if not _has_calls(found) and CARRIER.search(json.dumps(listed).encode()):
        raise ValueError(_UNREAD)
    if not found.steps:
        raise ValueError("its messages hold no prompt or call of a known format")
    return Recording(found.steps, body.get("id", found.id), cwd if isinstance(cwd, str) else found.cwd)


def _has_calls(recording: Recording) -> bool:
    return any(isinstance(step, CallStep) for step in recording.steps)


def _parse(line: bytes) -> Iterator[Recording | Json]:
    """Whole sessions, or entries of a transcript. A client that writes twice at once puts two on a line."""
    try:
        whole = _decode(line)
    except msgspec.DecodeError:
        text, at = line.decode(), 0
        while (at := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]  # always matches
            value, at = _JSON.raw_decode(text, at)
            yield _recognise(value)
    else:
        yield whole


def _recognise(value: Any) -> Recording | Json:
    if "steps" in as_object(value):
        return msgspec.convert(value, Recording)
    if recording := _conversation(value):
        return recording
    if is_entry(as_object(value)):
        return as_object(value)
    if any("steps" in each for each in objects(value)):
        raise ValueError("it is a list of sessions; put each on a line of its own")
    raise ValueError("it has neither `steps` nor messages")


def read(file: io.BufferedReader) -> Iterator[tuple[int, Recording] | BadLine]:
    """Each session with its line number, or why a line is none. A file with nothing in it is a bad line."""
    transcript, began, carrier, told = Transcript(), 0, 0, False
    for line in _lines(file):
        if isinstance(line, BadLine):
            told = True
            yield line
            continue
        number, text = line
        try:
            for parsed in _parse(text):
                if isinstance(parsed, Recording):
                    told |= bool(parsed.steps)
                    yield number, parsed
                else:
                    began = began or number
                    carrier = carrier or (number if CARRIER.search(text) else 0)
                    transcript.add(parsed)
        except (ValueError, RecursionError) as error:
            told = True
            yield BadLine(number, f"not a session in UTF-8 JSON: {error}")
    if carrier and not _has_calls(transcript.recording):
        yield BadLine(carrier, _UNREAD)
    elif transcript.recording.steps:
        yield began, transcript.recording
    elif began:
        yield BadLine(
            began, "not a session, and the file holds no prompt or call of a known transcript", True
        )
    elif not told:
        yield BadLine(1, "the file is empty of prompts and calls", True)


def unpacked(file: io.BufferedReader) -> Any:
    openers: dict[bytes, Callable[[Any], Any]] = {b"\x1f\x8b": gzip.open, b"\x28\xb5": zstd.open}
    return opener(file) if (opener := openers.get(file.peek(2)[:2])) else file


def _lines(file: io.BufferedReader) -> Iterator[tuple[int, bytes] | BadLine]:
    """The lines that are not blank. A file that is one indented JSON value counts as one line."""
    stream = unpacked(file)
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
    except DAMAGED as error:
        yield BadLine(
            number + 1,
            f"the {'gzip' if isinstance(stream, gzip.GzipFile) else 'zstd'} file is cut or damaged: {error}",
        )
