"""Opening the configured models for a command."""

import contextlib
from collections.abc import Iterator

from holdwire.review import settings
from holdwire.review.models import Models
from holdwire.state import Control
from holdwire.state.caller import require_person


@contextlib.contextmanager
def configured() -> Iterator[Models]:
    """For a person only: a guarded agent could aim the user's key at an address of its own.

    What is spent counts towards the cap of the user's own home, even when the guard is a scratch one.
    """
    with Control() as control:
        require_person(control)
        with Models(settings.load(), control) as models:
            yield models
