"""Replacing secrets with `[redacted KIND]`, in text and in JSON."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from holdwire.analysis.secrets.known import Known
from holdwire.analysis.secrets.names import is_password
from holdwire.analysis.secrets.scanner import Secret, search

# A record's own fields. An agent that chose its "password" well could otherwise rewrite them.
_OWN = frozenset({
    "kind", "id", "session", "fingerprint", "policy", "verdict", "would", "rule", "source", "standing",
    "door", "zone", "origin", "labels", "action",
})  # fmt: skip
_NAMES = frozenset({"agent", "tool", "host"})  # only a sure secret is hidden here
_FREE = frozenset({"args", "detail"})  # below these, the keys are not Holdwire's
_MOST_ECHOES = 32
_MARKER = "[redacted password]"
_HIDDEN = re.compile(r"(?:\w+ )?\[redacted [\w-]+\]")


def _hide(data: bytes, found: list[Secret]) -> bytes:
    parts: list[bytes] = []
    at = 0
    for secret in sorted(found, key=lambda each: (each.start, -each.end, not each.about.sure)):
        if at <= secret.start < secret.end:
            parts += data[at : secret.start], f"[redacted {secret.kind}]".encode()
        at = max(at, secret.end)
    return b"".join([*parts, data[at:]])


def redact(text: str, known: Sequence[Known] = ()) -> str:
    """The text with every secret and password replaced. A text too dense to scan is replaced whole."""
    data = text.encode(errors="replace")
    found = search(data, known)
    return _hide(data, found).decode(errors="replace") if found else text


def scrub(json: bytes, known: Sequence[Known] = ()) -> bytes:
    """The same for any JSON, which stays valid."""
    if not search(json, known):
        return json
    return msgspec.json.encode(_Scrubber(known).walk(msgspec.json.decode(json), "", free=True))


def scrub_record(json: bytes, known: Sequence[Known] = ()) -> bytes:
    """`scrub` for JSON whose keys, but for those under `args` and `detail`, are Holdwire's own.

    Its ids, hashes and fixed words are kept, and a password among the arguments is hidden in the rest too.
    """
    if not search(json, known):
        return json
    scrubber = _Scrubber(known)
    value = scrubber.walk(msgspec.json.decode(json), "", free=False)
    if scrubber.passwords:
        value = _without(value, sorted(scrubber.passwords, key=len, reverse=True)[:_MOST_ECHOES])
    return msgspec.json.encode(value)


class _Scrubber:
    def __init__(self, known: Sequence[Known]) -> None:
        self._known = known
        self.passwords: set[str] = set()

    def walk(self, value: Any, name: str, *, free: bool) -> Any:
        if isinstance(value, list):
            return [self.walk(item, name, free=free) for item in value]
        if isinstance(value, dict):
            return self._object(value, free=free or name in _FREE)
        if value is None or isinstance(value, bool) or not (free or isinstance(value, str)):
            return value
        text = str(value)
        if not free and name in _NAMES:
            data = text.encode()
            return _hide(data, [each for each in search(data, self._known) if each.about.sure]).decode(
                errors="replace"
            )
        hidden = redact(text, self._known)
        if free and is_password(name, text) and not _HIDDEN.fullmatch(hidden):
            self.passwords.add(text)
            return _MARKER
        return value if hidden == text else hidden

    def _object(self, value: dict[str, Any], *, free: bool) -> dict[str, Any]:
        result = {}
        for key, item in value.items():
            if free:
                shown = redact(key, self._known)
                while shown in result:
                    shown += "'"
                result[shown] = self.walk(item, key, free=True)
            else:
                result[key] = item if key in _OWN else self.walk(item, key, free=False)
        return result


def _without(value: Any, passwords: list[str]) -> Any:
    """Hide passwords where the record's own words, such as its evidence, repeat them."""
    if isinstance(value, str):
        for password in passwords:
            value = (
                value.replace(password, _MARKER) if len(password) > 3 and password not in _MARKER else value
            )
    elif isinstance(value, list):
        return [_without(item, passwords) for item in value]
    elif isinstance(value, dict):
        kept = _OWN | _NAMES | {"args"}
        return {key: item if key in kept else _without(item, passwords) for key, item in value.items()}
    return value
