"""One pass over bytes that finds credentials and known values, raw and encoded."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from msgspec import Struct, structs

from holdwire.analysis.secrets.encodings import ENCODINGS, LONGEST_RUN, DecodedRun
from holdwire.analysis.secrets.fields import CUES
from holdwire.analysis.secrets.formats import FORMATS, Format
from holdwire.analysis.secrets.known import About, Known
from holdwire.analysis.secrets.matcher import STEPS, Exhausted, Matcher, Sieve
from holdwire.analysis.secrets.names import is_common, is_placeholder
from holdwire.analysis.secrets.places import PLACES, PasswordPlace

LAYERS = 3  # two encodings, and the escapes of the JSON or URL that carries them
UNSCANNED = About("unscanned")
_ALL: tuple[Format | PasswordPlace, ...] = (*FORMATS, *PLACES)
# Both matchers at once. Most texts are short and clean, and for them a scan costs only its start.
# It has the cues of password fields too, so that a clean record takes one pass.
sieve = Sieve([*(row.prefix.encode() for row in _ALL), *(each.pattern for each in ENCODINGS), *CUES])
_OVERLAP = 16_384
_SHORT = 4096
_NO_PASSWORD = re.compile(rb"\[redacted|\$[({]|\$[A-Z_]+\Z|(?:null|None|true|false)\b")


class Secret(Struct, frozen=True, gc=False):
    """A secret and its place. An encoded one spans the whole encoded run."""

    about: About
    start: int
    end: int
    value: bytes  # decoded
    layers: tuple[str, ...] = ()  # outermost first

    @property
    def kind(self) -> str:
        return self.about.kind

    def __repr__(self) -> str:
        return f"Secret({self.kind}, {self.start}:{self.end})"


class Tally(Struct):
    """The work of several searches, beyond their one pass over the bytes."""

    steps: int = 0


@cache
def matchers() -> tuple[Matcher, Matcher]:
    return Matcher([row.prefix.encode() for row in _ALL]), Matcher([each.pattern for each in ENCODINGS])


@cache
def _prefix(number: int) -> re.Pattern[bytes]:
    return re.compile(f"(?:{_ALL[number].prefix})\\Z".encode())


@cache
def _body(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode())


def search(data: bytes, known: Sequence[Known] = (), tally: Tally | None = None) -> list[Secret]:
    """Every secret, and everything else that a record should hide. Spans may overlap.

    When the work budget runs out, the last one is of the kind `unscanned` and spans all of `data`.
    """
    ends: list[tuple[int, int]] = []
    sign = None
    if len(data) > _SHORT or (data and sieve.catches(data)):
        prefixes, signs = matchers()
        ends, sign = prefixes.ends(data, STEPS), signs.first(data)
    if not (ends or sign):
        for values in known:
            if values.candidates(data, 1):
                break
        else:
            return []
    found: list[Secret] = []
    slow = _Search(known)
    try:
        slow.layer(data, ends, sign, LAYERS, found)
    except Exhausted:
        found.append(Secret(UNSCANNED, 0, len(data), b""))
    if tally is not None:
        tally.steps += slow.spent
    return found


def is_quiet(data: bytes, known: Sequence[Known]) -> bool:
    """Whether one pass shows that there is nothing to hide. If not, there may still be nothing."""
    if len(data) > _SHORT or sieve.catches(data):
        return False
    return not (known and any(values.candidates(data, 1) for values in known))


def decoded(data: bytes) -> Iterator[bytes]:
    """Each run of base64 or hex in `data` that is text, decoded."""
    signs, at = matchers()[1], 0
    tried: dict[str, int] = {}
    while sign := signs.first(data, at):
        encoding = ENCODINGS[sign[0]]
        run = encoding.run(data, sign[1], tried)
        at = max(sign[1], run.end)
        if encoding.name != "escaped":
            yield run.text


def _verify(data: bytes, number: int, at: int, match: re.Match[bytes]) -> Secret | None:
    """The secret whose prefix ends at `at`, if the rest of its format follows."""
    row = FORMATS[number]
    if match.lastindex:
        start, end = match.span(match.lastindex)
    else:
        start, end = next(_prefix(number).finditer(data, max(0, at - 40), at)).start(), match.end()
    value = data[start:end]
    if is_placeholder(value) or (not match.lastindex and len(set(match[0])) < 7):
        return None
    return Secret(About(row.kind, service=row.service, sure=_is_real(row, value)), start, end, value)


def _is_real(row: Format, value: bytes) -> bool:
    return row.check(value) if row.check else not is_common(value)


class _Search:
    """The slow path, and the work that it has left."""

    def __init__(self, known: Sequence[Known]) -> None:
        self._known = known
        self._steps = STEPS

    @property
    def spent(self) -> int:
        return STEPS - self._steps

    def _spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps <= 0:
            raise Exhausted

    def layer(
        self,
        data: bytes,
        ends: list[tuple[int, int]],
        sign: tuple[int, int] | None,
        depth: int,
        found: list[Secret],
    ) -> None:
        for values in self._known:
            for shadow, start in values.candidates(data, self._steps):
                self._spend(2)
                for mark, about in values.confirm(data, shadow, start):
                    self._spend(2 + mark.size // 256)
                    end = start + mark.size
                    found.append(
                        Secret(about, start, end, data[start:end], (mark.encoding,) * bool(mark.encoding))
                    )
        for number, at in ends:
            row = _ALL[number]
            if isinstance(row, PasswordPlace):
                found += self._placed(data, row, at)
                continue
            match = _body(row.body).match(data, at)
            self._spend(12 + (match.end() - at) // 8 if match else 1)
            if match and (secret := _verify(data, number, at, match)):
                found.append(secret)
        if depth:
            self._decode(data, sign, depth, found)

    def _placed(self, data: bytes, row: PasswordPlace, at: int) -> list[Secret]:
        if isinstance(row.body, str):
            match = _body(row.body).match(data, at)
            spans = [match.span(match.lastindex or 0)] if match else []
            self._spend(3)
        else:
            spans = list(row.body(data, at))
            self._spend(60 if row.cue else 4)
        self._spend(sum(9 + (end - start) // 8 for start, end in spans))
        spans = [span for span in spans if not _NO_PASSWORD.match(data, *span)]
        # An empty span hides no text, but makes `scrub` look at each value without JSON's escapes.
        if not spans and row.cue and data[:1] in b'{["':
            spans = [(at, at)]
        return [Secret(About(row.kind, sure=False), start, end, data[start:end]) for start, end in spans]

    def _decode(self, data: bytes, sign: tuple[int, int] | None, depth: int, found: list[Secret]) -> None:
        prefixes, signs = matchers()
        tried: dict[str, int] = {}
        while sign:
            encoding, at = ENCODINGS[sign[0]], sign[1]
            run = encoding.run(data, at, tried)
            self._spend(10 + (run.end - run.start) // (16 if encoding.name in tried else 512))
            inner: list[Secret] = []
            self.layer(
                run.text, prefixes.ends(run.text, self._steps), signs.first(run.text), depth - 1, inner
            )
            for secret in (each for each in inner if each.value):
                self._spend(2 + (run.end - run.start) // 1024 * (encoding.name == "escaped"))
                found.append(_outer(secret, encoding.name, run, data))
            at = max(at, run.end - _OVERLAP * (run.end - run.start >= LONGEST_RUN - 64))
            sign = signs.first(data, at)


def _outer(secret: Secret, encoding: str, run: DecodedRun, data: bytes) -> Secret:
    """A secret found in a decoded run, placed in the text that holds the run."""
    spelling = run.text[secret.start : secret.end]
    if encoding == "escaped" and data.count(spelling, run.start, run.end) == 1 == run.text.count(spelling):
        start = data.find(spelling, run.start)  # it only shares a word with an escape
        return structs.replace(secret, start=start, end=start + len(spelling))
    start = run.lead_start if secret.start < run.lead else run.start
    return structs.replace(secret, start=start, end=run.end, layers=(encoding, *secret.layers))
