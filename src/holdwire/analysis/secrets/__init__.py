"""Finding secrets in text, and hiding them.

`formats`, `names`, `places` and `commands` are tables. `scanner` reads them in one pass, undoes `encodings`,
and also looks for `known` values. `hiding` replaces what it finds and what `fields` shows in structured data.
`files` knows where secrets are kept.
"""

from collections.abc import Sequence

from holdwire.analysis.secrets import hiding, scanner
from holdwire.analysis.secrets.files import is_fixture, is_secret_file
from holdwire.analysis.secrets.hiding import redact, scrub
from holdwire.analysis.secrets.known import About, Known
from holdwire.analysis.secrets.scanner import UNSCANNED, Secret, search

__all__ = [
    "UNSCANNED", "About", "Known", "Secret", "is_fixture", "is_secret_file", "redact", "scan", "scrub",
    "warm",
]  # fmt: skip


def warm() -> None:
    """For a process that will last: compile now what a later scan would."""
    scanner.sieve.compile()
    scanner.matchers()
    hiding.structure.compile()


def scan(data: bytes, known: Sequence[Known] = ()) -> list[Secret]:
    """The secrets in `data`, in order, one for each place. `known` adds decoys or a session's values.

    If there are too many candidates to check, the last has the kind `unscanned`: treat it as a secret.
    """
    found = search(data, known)
    return sure(found) if found else found


def sure(found: list[Secret]) -> list[Secret]:
    """What `scan` reports of all that `search` found."""
    # A decoy says more than a value that was read, and that more than a bare format.
    places: dict[tuple[int, bytes], Secret] = {}
    for secret in sorted(found, key=lambda each: (not each.about.decoy, not each.about.source)):
        if secret.about.sure:
            places.setdefault((secret.end, secret.value[-8:]), secret)
    return sorted(places.values(), key=lambda each: (each.about is UNSCANNED, each.start))
