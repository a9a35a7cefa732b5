"""Replacing secrets with `[redacted KIND]`, in text and in JSON."""

import re
import shlex
from collections.abc import Sequence
from typing import Any

import msgspec

from holdwire.analysis.secrets import fields
from holdwire.analysis.secrets.known import Known
from holdwire.analysis.secrets.matcher import Sieve
from holdwire.analysis.secrets.names import PASSWORD, is_password
from holdwire.analysis.secrets.scanner import Secret, is_quiet, search

# A record's own fields. An agent that chose its "password" well could otherwise rewrite them.
_OWN = frozenset({
    "kind", "id", "session", "fingerprint", "policy", "verdict", "would", "rule", "source", "standing",
    "door", "zone", "origin", "labels", "action", "marks",
})  # fmt: skip
_NAMES = frozenset({"agent", "tool", "host"})  # only a sure secret is hidden here
_FREE = frozenset({"args", "detail"})  # below these, the keys are not Holdwire's
_MOST_ECHOES = 32
_MOST_WORDS = 100  # of a command that is given as a list
_MARKER = "[redacted password]"
_HIDDEN = re.compile(r"(?:\w+ )?\[redacted [\w-]+\]")
# All the values under such a name are secret.
_STORE = re.compile(rf"(?:{PASSWORD}s?|(?i:secrets|secret_?string|string_?data))\Z")
structure = Sieve(fields.CUES)


def _hide(text: str, data: bytes, found: list[Secret]) -> str:
    """`data` is the text as it was searched."""
    if not found:
        return text
    parts: list[bytes] = []
    at = 0
    spans = (each for each in found if each.start < each.end)  # a value that is hidden already has none
    for secret in sorted(spans, key=lambda each: (each.start, -each.end, not each.about.sure)):
        if at <= secret.start:
            parts += data[at : secret.start], f"[redacted {secret.kind}]".encode()
        at = max(at, secret.end)
    return b"".join([*parts, data[at:]]).decode(errors="replace")


def redact(text: str, known: Sequence[Known] = (), *, cards: bool = True) -> str:
    """The text with every secret, password and card number replaced. One too dense to scan goes whole."""
    data = text.encode(errors="replace")
    found = search(data, known)
    return _hide(text, data, found if cards else [each for each in found if each.kind != "card"])


def hide_passwords(text: str, known: Sequence[Known]) -> str:
    """The text with its passwords replaced, the `known` ones too, and nothing else."""
    data = text.encode(errors="replace")
    return _hide(text, data, [each for each in search(data, known) if each.kind == "password"])


def _may_hide(json: bytes, known: Sequence[Known]) -> bool:
    return not is_quiet(json, known) and (bool(search(json, known)) or structure.catches(json))


def scrub(json: bytes, known: Sequence[Known] = ()) -> bytes:
    """The same for any JSON, which stays valid."""
    if not _may_hide(json, known):
        return json
    return msgspec.json.encode(_Scrubber(known).walk(msgspec.json.decode(json), "", free=True))


def scrub_record(json: bytes, known: Sequence[Known] = ()) -> bytes:
    """`scrub` for JSON whose keys, but for those under `args` and `detail`, are Holdwire's own.

    Its ids, hashes and fixed words are kept, and a password among the arguments is hidden in the rest too.
    """
    if not _may_hide(json, known):
        return json
    scrubber = _Scrubber(known)
    value = scrubber.walk(msgspec.json.decode(json), "", free=False)
    if scrubber.passwords:
        value = _without(value, sorted(scrubber.passwords, key=len, reverse=True)[:_MOST_ECHOES])
    return msgspec.json.encode(value)


def named_passwords(args: dict[str, Any]) -> set[str]:
    """The values that `scrub` hides for their names alone."""
    scrubber = _Scrubber(())
    scrubber.walk(args, "", free=True)
    return scrubber.passwords


class _Scrubber:
    def __init__(self, known: Sequence[Known]) -> None:
        self._known = known
        self.passwords: set[str] = set()

    def walk(self, value: Any, name: str, *, free: bool) -> Any:
        if isinstance(value, list):
            return [self.walk(item, name, free=free) for item in self._as_words(value)]
        if isinstance(value, dict):
            return self._object(value, name, free=free or name in _FREE)
        if value is None or isinstance(value, bool) or not (free or isinstance(value, str)):
            return value
        text = str(value)
        data = text.encode(errors="replace")
        found = search(data, self._known)
        if not free and name in _NAMES:
            return _hide(text, data, [each for each in found if each.about.sure])
        hidden = _hide(text, data, found)
        for secret in found:
            if secret.kind == "password":
                self.passwords.add(secret.value.decode(errors="replace"))
        if free and is_password(name, text) and not _HIDDEN.fullmatch(hidden):
            self.passwords.add(text)
            return _MARKER
        return value if hidden == text else hidden

    def _object(self, value: dict[str, Any], name: str, *, free: bool) -> dict[str, Any]:
        result = {}
        labelled = fields.labelled(value) if free else []
        holds_secrets = free and bool(_STORE.search(name[-40:]))
        for key, item in value.items():
            if free:
                shown = redact(key, self._known)
                while shown in result:
                    shown += "'"
                inherits = key in labelled or (holds_secrets and not fields.is_label(key))
                result[shown] = self.walk(item, "password" if inherits else key, free=True)
            else:
                is_own = key in _OWN or (key, name) == ("facts", "findings")
                result[key] = item if is_own else self.walk(item, key, free=False)
        return result

    def _as_words(self, words: list[Any]) -> list[Any]:
        """A list with the passwords hidden that it holds as a name and a value, or as a command."""
        if not (1 < len(words) <= _MOST_WORDS and all(isinstance(word, str) for word in words)):
            return words
        if len(words) == 2 and words[0].isupper() and is_password(*words):
            self.passwords.add(words[1])
            return [words[0], _MARKER]
        for secret in search(shlex.join(words).encode(errors="replace")):
            if secret.value and secret.kind == "password":
                self.passwords.add(value := secret.value.decode(errors="replace"))
                words = [
                    word.removesuffix(value) + _MARKER if word.endswith(value) else word for word in words
                ]
        return words


def _without(value: Any, passwords: list[str], *, free: bool = False) -> Any:
    """Hide passwords where other arguments or the record's own words, such as its evidence, repeat them."""
    if isinstance(value, str):
        for password in passwords:
            if len(password) > 3 and password not in _MARKER:
                value = value.replace(password, _MARKER)
    elif isinstance(value, list):
        return [_without(item, passwords, free=free) for item in value]
    elif isinstance(value, dict):
        kept = frozenset() if free else _OWN | _NAMES
        return {
            key: item if key in kept else _without(item, passwords, free=free or key in _FREE)
            for key, item in value.items()
        }
    return value
