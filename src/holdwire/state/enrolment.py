"""The server that a home's guards follow, if any."""

from pathlib import Path

import msgspec
from msgspec import Struct

from holdwire.errors import HoldwireError
from holdwire.home import expect, is_lost, write_atomic

FILE = "enrolment.json"
VERSION = 1


class Enrolment(Struct, frozen=True):
    url: str
    token: str  # kept as it is, like the home's keys: the link must present it
    authority: str = ""  # PEM certificates to trust instead of the system's
    version: int = VERSION


def load(home: Path) -> Enrolment | None:
    try:
        enrolment = msgspec.json.decode((home / FILE).read_bytes(), type=Enrolment)
    except FileNotFoundError:
        if is_lost(home / FILE):
            help = "run `holdwire enrol URL` again, or `holdwire enrol --leave`"
            raise HoldwireError(f"`{home / FILE}` is missing", help) from None
        return None
    except ValueError:
        raise HoldwireError(f"`{home / FILE}` is damaged", help="run `holdwire enrol URL` again") from None
    if enrolment.version > VERSION:
        raise HoldwireError(f"`{home / FILE}` was written by a newer Holdwire", help="upgrade Holdwire")
    return enrolment


def require_own_policy(home: Path) -> None:
    """Refuse a change that no guard would follow."""
    if enrolled := load(home):
        raise HoldwireError(f"this home takes its policy from the server `{enrolled.url}`", "change it there")


def save(home: Path, enrolment: Enrolment) -> None:
    write_atomic(home / FILE, msgspec.json.encode(enrolment))
    expect(home / FILE)


def remove(home: Path) -> None:
    expect(home / FILE, expected=False)
    (home / FILE).unlink(missing_ok=True)
