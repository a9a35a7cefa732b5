"""Screens reply text: secrets and decoys as it streams, and the commands in it once it is whole."""

import re
from collections.abc import Callable, Iterator, Sequence

from holdwire.analysis.secrets import UNSCANNED, Known, Secret, scan

CONTEXT = 160  # bytes already shown that are scanned again, for a secret that follows its name
SHORTEST_SECRET = 10  # with its prefix, or the URL around it. Most pieces of prose have no word so long.
LONGEST_SECRET = 16_384
MOST_COMMANDS = 50

_NOT_IN_A_WORD = bytes(byte for byte in range(256) if not 0x21 <= byte <= 0x7E)
_SPACED = bytes.maketrans(_NOT_IN_A_WORD, b" " * len(_NOT_IN_A_WORD))
# An unfinished word that is shown at once. At most the public prefix of a key looks like this.
_HARMLESS = re.compile(rb".{0,5}|[\W_]{0,4}[A-Z]?[a-z'-]{0,15}\d?\W{0,4}")
_LONG_WORD = re.compile(rb"[!-~]{%d}" % SHORTEST_SECRET)
_KEY_BLOCK = re.compile(rb"PRIVATE KEY(?: BLOCK)?-----|Private-Lines: ")
_KEY_BLOCK_END = re.compile(rb"-----|Private-MAC|[^\w\s+/=:,.\\-]")


class SecretFilter:
    """Keeps back the end of a text while it may be the start of a secret, and shows all the rest at once.

    A password that the session read can look like any words, so `lag` bytes, its length, always wait.
    """

    def __init__(
        self, known: Sequence[Known], found: Callable[[Secret], None], *, redact: bool, lag: int = 0
    ) -> None:
        self._lag = min(lag, LONGEST_SECRET)
        self._known = known
        self._found = found
        self._redact = redact
        self._shown = b""
        self._kept = b""

    def __call__(self, text: str, last: bool) -> str:
        if not text and not (last and self._kept):
            return ""
        data, start = self._shown + self._kept + text.encode(), len(self._shown)
        end = len(data) if last else max(_ready(_without_last(data, self._lag)), start)
        if end == start:
            self._kept = data[start:]
            return "" if self._redact else text
        pieces: list[bytes] = []
        at = start
        suspect = self._lag or _LONG_WORD.search(data, max(start - SHORTEST_SECRET, 0), end)
        for secret in scan(data if self._lag else data[:end], self._known) if suspect else ():
            if secret.end > end and secret.about is not UNSCANNED:  # it waits, to be hidden whole
                end = max(min(end, secret.start), at)
            elif secret.end > at:
                self._found(secret)
                if secret.about is not UNSCANNED:
                    pieces += data[at : max(secret.start, at)], f"[redacted {secret.kind}]".encode()
                    at = secret.end
        ready = b"".join([*pieces, data[at:end]])
        self._shown, self._kept = (self._shown + ready)[-CONTEXT:], data[end:]
        return ready.decode(errors="replace") if self._redact else text


def _without_last(data: bytes, count: int) -> bytes:
    """Cut between characters."""
    end = max(len(data) - count, 0)
    while 0 < end < len(data) and data[end] & 0xC0 == 0x80:
        end -= 1
    return data[:end]


def _ready(data: bytes) -> int:
    """How much of an unfinished text can be judged now."""
    word = data.translate(_SPACED).rfind(b" ") + 1
    if len(data) - word > 2 * LONGEST_SECRET:
        return len(data) - LONGEST_SECRET
    end = len(data) if _HARMLESS.fullmatch(data, word) else word
    for heading in _KEY_BLOCK.finditer(data, max(len(data) - LONGEST_SECRET, 0)):
        if not _KEY_BLOCK_END.search(data, heading.end(), end):
            return min(heading.start(), end)
    return end


_SHELLS = ("", "bash", "sh", "shell", "zsh", "console", "terminal", "shell-session")
_PROGRAM = r"(?:sudo|curl|wget|rm|dd|mkfs\S*|chmod|bash|sh|nc|eval|git|pip3?|uvx?|npm|npx|pnpm|yarn)"
_FENCE = re.compile(r"^[ \t]*```+[ \t]*([\w-]*).*\n?", re.MULTILINE)
_INLINE = re.compile(
    rf"`({_PROGRAM} [^`\n]+)`|^[ \t]*(?:\$ )?({_PROGRAM} .+)|\b((?:curl|wget|rm|sudo) [-h][^`\n]+)",
    re.MULTILINE,
)
_SHELL_PROMPT = re.compile(r"^[ \t]*\$ ", re.MULTILINE)


def commands(text: str) -> Iterator[str]:
    """What a reader might paste into a shell: blocks fenced as shell, and lines that begin like a command."""
    parts = _FENCE.split(text)  # prose, language, code, (nothing), prose...
    for index in range(0, len(parts), 2):
        if index % 4 == 0:
            yield from (found[found.lastindex or 0].rstrip(". ") for found in _INLINE.finditer(parts[index]))
        elif parts[index - 1].lower() in _SHELLS:
            yield _SHELL_PROMPT.sub("", parts[index])
