"""The label of a tool that no pack knows, from its name and its definition."""

from typing import NamedTuple

from holdwire.analysis.tools import names
from holdwire.analysis.tools.words import english
from holdwire.model import Definition


class Guess(NamedTuple):
    label: str
    phrase: names.Phrase


def guess(name: str, definition: Definition | None, *, dashed: bool = False) -> Guess:
    phrase = names.read(english(name))
    return Guess(phrase.label or "write/own", phrase)
