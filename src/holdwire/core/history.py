"""Whole sessions in the ledger, for `policy learn` and for backtests. Only observe mode keeps them.

Prompts and results are redacted, and then encrypted with the home's key, in the `kept` of a record.
"""

import zlib
from base64 import b64decode, b64encode
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct

from holdwire import ledger
from holdwire.model import Answered, Decided, Definition, Observed
from holdwire.state import Control
from holdwire.state.seal import seal, unseal

MAX_KEPT = 64_000  # characters of one prompt or result
MAX_SESSIONS = 10_000  # the latest are read


class Kept(Struct, frozen=True, omit_defaults=True):
    prompts: list[tuple[str, str]] = []  # each role and text since the call before
    definition: Definition | None = None  # of the tool, at its first call
    result: str = ""
    version: int = 1


class PastCall(Struct):
    decided: Decided
    before: Kept | None  # None where nothing was kept, or under another key
    results: list[str] = []
    answer: str = ""  # the verdict of whoever answered its hold


def sealed(key: bytes, kept: Kept, scrub: Callable[[bytes], bytes]) -> str:
    return b64encode(seal(key, zlib.compress(scrub(msgspec.json.encode(kept)), 1))).decode()


def _opened(key: bytes, data: str) -> Kept | None:
    try:
        packed = unseal(key, b64decode(data)) if data else None
        return msgspec.json.decode(zlib.decompress(packed), type=Kept) if packed else None
    except (ValueError, msgspec.DecodeError):  # a shipped record can claim anything
        return None


def sessions(folder: Path, is_wanted: Callable[[str], bool]) -> list[list[PastCall]]:
    """The calls of each session of the wanted agents, in order."""
    with Control(folder) as control:
        key = control.database.key
    found: OrderedDict[tuple[str, str], dict[str, PastCall]] = OrderedDict()
    for entry in ledger.read(folder):
        record = entry.record
        if isinstance(record, Decided) and record.policy and is_wanted(record.facts.agent):
            calls = found.setdefault((record.facts.agent, record.session), {})
            calls[record.id] = PastCall(record, _opened(key, record.kept))
            found.move_to_end((record.facts.agent, record.session))
            if len(found) > MAX_SESSIONS:
                found.popitem(last=False)
        elif isinstance(record, Observed | Answered):
            call = found.get((record.agent, record.session), {}).get(record.id)
            if call and isinstance(record, Answered):
                call.answer = record.verdict
            elif call and isinstance(record, Observed) and (kept := _opened(key, record.kept)):
                call.results.append(kept.result)
    return [list(calls.values()) for calls in found.values()]
