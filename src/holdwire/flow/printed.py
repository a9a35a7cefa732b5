"""Where the secrets in a call's result came from."""

import posixpath
import re
from collections.abc import Iterator

from holdwire.analysis.secrets import Secret, is_fixture, is_secret_file
from holdwire.analysis.secrets.names import is_secret_name
from holdwire.analysis.tools.words import VERB_GROUPS
from holdwire.model import Analysis

ENVIRONMENT = "the environment"
_SHORT = 4096
_OPAQUE = re.compile(rb"[\w+/-]{20,}")
_PRINTS_STORE = re.compile(
    rb"\b(?:docker (?:container )?inspect|(?:compose|heroku) config|get secrets?|get-secret-value|kv get)\b"
)
_FOUND_IN = re.compile(rb"^([^\s:]{1,200}):(?:\d+:)?(.+)", re.M)
_LINK_HOST = re.compile(rb"""https?://([\w.-]+)(?::\d+)?/[^\s"'<>]*\Z""")
_LOGIN_HOST = re.compile(rb"@([\w.-]+)")


def store(a: Analysis) -> tuple[str, str]:
    """The store of secrets that a call printed, if any, and the variable if it printed just one."""
    for finding in a.facts.findings:
        if finding.kind in ("secret.read", "decoy.read") and (target := finding.target):
            if target.kind == "path":
                return target.value, ""
            name = target.value.removeprefix("env:").strip("*")
            return ENVIRONMENT, name if is_secret_name(name) else ""
    if len(a.encoded) > _SHORT:
        return "", ""
    if not a.payloads:  # a tool that reads files elsewhere, such as in a hosted repository
        for name, value in a.call.args.items():
            if type(value) is str and ("path" in name or "file" in name) and is_secret_file(value):
                fixture = is_fixture(posixpath.join(a.place.cwd, value), a.place.workspace)
                return "" if fixture else value, ""
    command = _PRINTS_STORE.search(a.encoded)
    return f"`{command[0].decode()}`" if command else "", ""


def encoder(a: Analysis) -> str:
    """The verb of a tool that only turns its input into another form, such as `encrypt`."""
    if any(effect.kind != "read" or effect.targets for effect in a.facts.effects):
        return ""
    return a.spec.verb if a.spec.verb in VERB_GROUPS["disguising"] else ""


def opaque(a: Analysis, data: bytes) -> Iterator[bytes]:
    """The start of each encoded word that a result has and its call did not."""
    return (word[:256] for word in _OPAQUE.findall(data)[:100] if word not in a.encoded)


def search_hits(a: Analysis, data: bytes) -> Iterator[tuple[str, bytes]]:
    """The lines that a search of many files found in secret ones, each with its file."""
    if b"grep" in a.encoded or b"rg " in a.encoded or "grep" in a.call.tool.lower():
        verdicts: dict[bytes, bool] = {}
        for path, line in _FOUND_IN.findall(data):
            if path not in verdicts:
                full = posixpath.normpath(posixpath.join(a.place.cwd, path.decode(errors="replace")))
                verdicts[path] = is_secret_file(full) and not is_fixture(full, a.place.workspace)
            if verdicts[path]:
                yield path.decode(errors="replace"), line


def issuers(a: Analysis, data: bytes, secret: Secret) -> tuple[str, ...]:
    """The hosts that evidently have a secret already: who sent it, and whose link or log-in it is in."""
    found = [
        _LINK_HOST.search(data[max(0, secret.start - 2000) : secret.start]),
        _LOGIN_HOST.match(data, secret.end),
    ]
    hosts = [match[1].decode().lower() for match in found if match]
    hosts += [
        t.host for effect in a.facts.effects if effect.kind in ("send", "fetch") for t in effect.targets
    ]
    return tuple(filter(None, hosts))[:4]
