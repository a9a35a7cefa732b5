"""A Dockerfile's gravest faults: an image with no version, and a container that runs as root."""

import re
from collections.abc import Iterator

from holdwire.repo.checks.source import SourceFile
from holdwire.repo.diagnostic import Diagnostic

_BREAK = rb"\\[ \t]*\r?\n(?:[ \t]*(?:#[^\n]*)?\r?\n)*+"  # comments and blank lines do not end an instruction
_GAP = rb"(?:[ \t]|%b)++" % _BREAK
_INSTRUCTION = re.compile(rb"^[ \t]*([A-Za-z]+)(?:%b|[^\n])*+" % _BREAK, re.M)
_PARTS = re.compile(
    rb"[ \t]*(FROM|USER|ARG)%b(?:--\S+%b)*+(\S+)(?:%bAS%b(\S+))?" % (_GAP, _GAP, _GAP, _GAP), re.I
)
_HEREDOC = re.compile(rb"(?<![<\w])<<-?['\"]?([A-Za-z_]\w*)")
_VARIABLE = re.compile(rb"\$\{?(\w+)(?::?-([^}$]*))?\}?")


def _instructions(data: bytes) -> Iterator[re.Match[bytes]]:
    at, sound = 0, True
    while whole := _INSTRUCTION.search(data, at):
        at = whole.end()
        if parts := _PARTS.match(data, *whole.span()):
            yield parts
        for name in _HEREDOC.findall(whole[0]) if sound else ():
            end = re.compile(rb"^\t*%b\r?$" % name, re.M).search(data, at)
            if end is None:
                sound = False  # Docker refuses such a file, and each further search would read all of it
                break
            at = end.end()


def check(source: SourceFile) -> Iterator[Diagnostic]:
    if source.kind != "dockerfile":
        return
    defaults: dict[bytes, bytes] = {}

    def value_of(match: re.Match[bytes]) -> bytes:
        filled = _VARIABLE.sub(lambda each: defaults.get(each[1]) or each[2] or each[0], match[2])
        return filled.translate(None, b"'\"")[:500]

    stages: dict[bytes, re.Match[bytes]] = {}  # by name: the instruction that settled its user
    last, name = None, b""
    for match in _instructions(source.data):
        keyword, value = match[1].upper(), value_of(match)
        if keyword == b"ARG":
            variable, _, default = value.partition(b"=")
            defaults[variable] = default or defaults.get(variable, b"")
        elif keyword == b"USER":
            last = match
        else:
            image = value.lower()
            tag = image.rpartition(b"/")[2].partition(b":")[2]
            if image != b"scratch" and image not in stages and b"$" not in image and tag in (b"", b"latest"):
                message = f"the image `{value.decode(errors='replace')}` is not pinned"
                yield source.report(*match.span(2), "docker.unpinned", message, "name a version, or a digest")
            last, name = stages.get(image, match), (match[3] or b"").lower()
        if last:
            stages[name] = last
    if last is None:
        return
    help = "end with `USER` and an account without privileges, such as `USER 10001`"
    place = last.start(1), last.end()
    if last[1].upper() == b"USER" and value_of(last).partition(b":")[0] in (b"root", b"0"):
        fix = source.fix("write `10001`", *last.span(2), "10001")
        yield source.report(*place, "docker.root", "the container runs as root", help, fix, subject="root")
    elif last[1].upper() == b"FROM" and not re.search(rb"nonroot|unprivileged|rootless", value_of(last)):
        message = "the container runs as root, unless its base image says otherwise"
        yield source.report(*place, "docker.root", message, help, subject="root")
