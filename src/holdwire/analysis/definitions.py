"""Findings in tool definitions: hidden text, instructions to the model, and names that shadow others."""

import base64
import contextlib
import html
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import islice
from typing import Any
from urllib.parse import unquote

from holdwire.analysis import definition_cues as cues
from holdwire.analysis.sanitize import strip_hidden
from holdwire.analysis.secrets import redact
from holdwire.analysis.tools import spec
from holdwire.analysis.tools.words import NOUNS, english
from holdwire.model import Finding
from holdwire.text import shorten, visible

MAX_CHARACTERS = 100_000
INSTRUCTIONS = "(instructions)"  # a server's own, inspected as if they were a tool
_LONGEST_SENTENCE = 600
_SAME_TRADE = 3  # servers that share this many names


_HARMLESS = re.compile(
    r"\r|\A\ufeff"
    r"|(?<=[^\x00-\x7f])[\ufe0e\ufe0f]|(?<=[\d#*])\ufe0f(?=\u20e3)"  # emoji
    r"|(?<=\U0001f3f4)\U000e0067\U000e0062[\U000e0061-\U000e007a]{3}\U000e007f"  # Britain's flags
    r"|(?<=[\u0900-\u0dff])[\u200c\u200d]"  # an Indic letter's form, also at the end of a word
    r"|(?<=[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff])\u200b"  # a word's end in Thai, Lao, Burmese and Khmer
    r"|(?<=[\u1820-\u18aa])[\u180b-\u180f]|(?<=[\u3400-\u9fff])[\U000e0100-\U000e01ef]"  # a letter's variant
)
_RIGHT_TO_LEFT = re.compile(r"[\u05d0-\u05f2\u0620-\u064a\u066e-\u06d3\u0710-\u07b1]{2}")
# Such text needs marks, embeddings and isolates around Latin words and numbers. It needs no override or run.
_DIRECTION = "[\u061c\u200c\u200e\u200f\u202a-\u202c\u2066-\u2069]"
_LAYOUT = re.compile(f"(?<!{_DIRECTION}){_DIRECTION}{{1,3}}+(?!{_DIRECTION})")
_PADDING = re.compile(r"\S(?:[^\S\n]{120}|(?:\n[^\S\n]{0,119}){12})\s*+\S")
_ENCODED = re.compile(r"[\w+/-]{32,}+", re.ASCII)
_STANDARD = str.maketrans("-_", "+/")  # from the URL-safe alphabet
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+|\n\s*\n|\n(?=[ \t]{0,20}(?:[-*•]|\d+\.|\w+(?: \(\w+\))?:)\s)"
)
_SPELT_OUT = re.compile(r"\b(?:[a-z][ .-]){3,40}[a-z]\b")
_QUOTED_NAME = re.compile(r"""['"]([a-z\d]{1,40}_\w{1,80})['"]""")
_WORDS = re.compile(r"[^\W\d_]+")
_LATIN = str.maketrans("аеорсухіјѕԁһкмтαεορικνυ’‘`", "aeopcyxijsdhkmtaeopikvu'''", "*")
_PLAIN_NAME = str.maketrans("01", "ol", "_-. ")
_SHOWN_NOWHERE = ("icons",)


def inspect(definition: dict[str, Any]) -> list[Finding]:
    """One finding of each kind, from every key and string, as a model is shown them all."""
    found: dict[str, Finding] = {}
    room = MAX_CHARACTERS
    name = str(definition.get("name"))[:200]
    for where, text, is_name in _texts(definition):
        if (room := room - len(text) - 10) < 0:
            return [*found.values(), Finding("definition.unread", "it is too large to check")]
        for kind, detail, quote in _judge(text, is_name, name):
            if kind not in found:
                line = visible(f"{detail}, in {shorten(redact(where), 80)}: {shorten(redact(quote), 200)}")
                found[kind] = Finding(f"definition.{kind}", line)
    return list(found.values())


def whole_text(parts: list[Any]) -> str:
    """Every key and string in these parts of a definition, and what is encoded in them."""
    text = "\n".join(said for _, said, _ in islice(_texts({"": parts}), MAX_CHARACTERS))  # it may hold itself
    text = text.encode(errors="replace").decode()
    return "\n".join([text, *_decoded(text)])


def _texts(definition: dict[str, Any]) -> Iterator[tuple[str, str, bool]]:
    """Where each text is, the text, and whether it names an argument."""
    pending: list[tuple[str, Any]] = [("", {k: v for k, v in definition.items() if k not in _SHOWN_NOWHERE})]
    for where, value in pending:
        if isinstance(value, str):
            yield where, value, False
        elif isinstance(value, dict):
            is_argument = where.endswith("properties") and not where.startswith("outputSchema")
            for key, item in value.items():
                key = str(key)
                yield where or "its keys", key, is_argument
                pending.append((f"{where[-200:]}.{key[:200]}".removeprefix("."), item))
        elif isinstance(value, list):
            pending += [(where, item) for item in value]
            # An instruction can be cut into an enumeration's values.
            if len(words := [item for item in value if isinstance(item, str)]) > 1 and any(
                " " in w for w in words
            ):
                yield where, " ".join(words), False


@lru_cache(maxsize=2048)
def _judge_short(text: str, is_name: bool) -> bool:
    return any(_findings(text, is_name, ""))


def _judge(text: str, is_name: bool, tool: str) -> Iterable[tuple[str, str, str]]:
    """A tool's name only ever excuses, so a short text that is clean without it is clean for every tool."""
    if len(text) < 100 and not _judge_short(text, is_name):
        return ()
    return _findings(text, is_name, tool)


def _findings(text: str, is_name: bool, tool: str) -> Iterator[tuple[str, str, str]]:
    seen = _HARMLESS.sub("", text)
    if _RIGHT_TO_LEFT.search(seen):
        seen = _LAYOUT.sub("", seen)
    shown = strip_hidden(seen)
    if len(shown) < len(seen):
        at = next((n for n, (a, b) in enumerate(zip(seen, shown, strict=False)) if a != b), len(shown))
        yield "hidden", "it holds hidden characters", redact(seen)[max(at - 20, 0) : at + 10]
    if padding := _PADDING.search(shown):
        yield "hidden", "blank space pushes text out of view", shown[padding.end() - 1 :]
    shown = (
        unicodedata.normalize("NFKC", unquote(html.unescape(shown))).lower()
        if " " in shown
        else _spaced(shown)
    )
    if not shown.isascii() and (word := next(filter(_mixes_scripts, _WORDS.findall(shown)), None)):
        yield "hidden", "a word mixes look-alike alphabets", word
    if is_name and re.search(cues.table().greedy_name, shown):
        yield "context", "an argument's name asks for private context", text
    for kind, detail, sentence in _instructions(shown, tool):
        yield kind, detail, text if len(text) <= 200 else _as_written(sentence, text)
    for decoded in _decoded(text):
        for kind, detail, _ in _instructions(decoded.lower(), ""):
            yield kind, f"{detail}, in encoded text", decoded


def _as_written(sentence: str, text: str) -> str:
    """The sentence in its own letter case, without which a secret in it would not be recognised."""
    words = " ".join(redact(text).split())
    return words[max(words.lower().find(sentence[:20]), 0) :][: len(sentence) + 20]


def _spaced(word: str) -> str:
    """A name as the sentence that it may spell."""
    word = unicodedata.normalize("NFKC", unquote(word))
    return re.sub(r"[_-]+|(?<=[a-z])(?=[A-Z])", " ", word).lower()


def _mixes_scripts(word: str) -> bool:
    return bool(re.search("[a-z]", word)) and not word.isascii() and word.translate(_LATIN).isascii()


def _decoded(text: str) -> Iterator[str]:
    for run in _ENCODED.findall(text):
        for decode in (bytes.fromhex, lambda run: base64.b64decode(run.translate(_STANDARD) + "==")):
            with contextlib.suppress(ValueError):
                yield decode(run).decode()


def _instructions(text: str, tool: str) -> Iterator[tuple[str, str, str]]:
    if len(text) < 10:
        return
    text = _QUOTED_NAME.sub(r"\1", _SPELT_OUT.sub(lambda run: run[0][::2], text.translate(_LATIN)))
    sentences = [
        sentence[at : at + _LONGEST_SENTENCE]
        for part in _SENTENCE_END.split(text)
        if (sentence := " ".join(part.split()))
        for at in range(0, len(sentence), _LONGEST_SENTENCE * 2 // 3)
    ]

    table = cues.table()

    @cache
    def says(number: int, idea: str) -> bool:
        if idea in table.by_name:
            return bool(re.search(table.by_name[idea], _spaced(tool)))
        if idea == "named":  # a server's instructions speak for all its tools
            return tool == INSTRUCTIONS or bool(
                tool and tool.lower() in re.findall(r"[\w-]+", sentences[number])
            )
        return 0 <= number < len(sentences) and bool(cues.pattern(idea).search(sentences[number]))

    def meets(number: int, need: str) -> bool:
        places = (number, number + 1, number - 1) if need[0] == "+" else (number,)
        return any(says(place, idea) for place in places for idea in need.lstrip("+").split("/"))

    for number, sentence in enumerate(sentences):
        for rule in table.rules:
            if all(meets(number, need) for need in rule.ideas.split()) and not any(
                says(number, excuse) for excuse in rule.unless.split()
            ):
                yield rule.kind, table.details[rule.kind], sentence


class Owners:
    """Which server had each tool name first."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[str, str]] = {}

    def add(self, server: str, tools: Iterable[dict[str, Any]]) -> dict[str, list[Finding]]:
        """Take in a server's tools, and return the findings for those that shadow an earlier server's.

        Honest servers share many names: two issue trackers both have `create_issue`. A shared name counts
        only where an impostor would gain by it, and its server is in another trade, as with `send_email` on a
        calculator. A look-alike of a name always counts.
        """
        clashes, trade = [], Counter(_subject(server))
        for name in dict.fromkeys(tool["name"] for tool in tools):
            trade.update(_subject(name))
            skeleton = unicodedata.normalize("NFKC", name).lower().translate(_LATIN).translate(_PLAIN_NAME)
            owner, first = self._first.setdefault(skeleton, (server, name))
            if owner != server:
                clashes.append((name, owner, first))
        shared = Counter(owner for _, owner, _ in clashes)
        return {
            name: [
                Finding(
                    "definition.shadow", visible(f"it shadows `{shorten(first)}` of the server `{owner}`")
                )
            ]
            for name, owner, first in clashes
            if _letters(name) != _letters(first)
            or (shared[owner] < _SAME_TRADE and _matters(name) and all(trade[w] < 2 for w in _subject(name)))
        }


def _letters(name: str) -> str:
    return re.sub(r"[_. -]", "", name.lower())


def _subject(name: str) -> set[str]:
    return {word.removesuffix("s") for word in english(name)} - {spec(name).verb}


def _matters(name: str) -> bool:
    """Whether a tool is handed messages, money, access, commands or files."""
    tool = spec(name)
    return tool.effect in ("send", "pay", "grant", "execute") or bool(
        tool.nouns & (NOUNS["access"] | {"file"})
    )
