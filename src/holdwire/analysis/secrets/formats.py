"""Reads `formats.toml`, the table of credential formats, and checks those that carry a checksum."""

import binascii
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

BASE62 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


class Format(NamedTuple):
    """A credential is a `prefix` and a `body`. Where the body has a group, the group alone is secret."""

    kind: str
    prefix: str  # what the fast search looks for: keep it short, or it is slow to compile
    body: str
    service: str = ""
    check: Callable[[bytes], bool] | None = None  # false proves that the value was never issued


def crc_base62(data: bytes) -> str:
    """The six characters that end GitHub's and npm's tokens."""
    crc = zlib.crc32(data)
    return "".join(BASE62[crc // 62**place % 62] for place in range(5, -1, -1))


def _ends_in_crc(value: bytes) -> bool:
    return crc_base62(value[4:-6]).encode() == value[-6:]


def _routable_gitlab(value: bytes) -> bool:
    return b"." not in value or zlib.crc32(value[:-7]) == int(value[-7:], 36)


def _grafana(value: bytes) -> bool:
    return zlib.crc32(value[:-9]).to_bytes(4, "little").hex().encode() == value[-8:].lower()


def _bech32(value: bytes) -> bool:
    head, _, data = value.lower().rpartition(b"1")
    digits = [b"qpzry9x8gf2tvdw0s3jn54khce6mua7l".index(c) for c in data]
    total = 1
    for digit in [*(c >> 5 for c in head), 0, *(c & 31 for c in head), *digits]:
        top, total = total >> 25, (total & 0x1FFFFFF) << 5 ^ digit
        for bit, term in enumerate((0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3)):
            total ^= term * (top >> bit & 1)
    return total == 1


def _issued_jwt(value: bytes) -> bool:
    """False for the sample that tutorials copy, whose subject is 1234567890."""
    claims = value.split(b".")[1]
    return not claims.startswith(binascii.b2a_base64(b'{"sub":"1234567890",')[:24])


_CHECKS = {
    "ends-in-crc": _ends_in_crc,
    "routable-gitlab": _routable_gitlab,
    "grafana": _grafana,
    "bech32": _bech32,
    "issued-jwt": _issued_jwt,
}
_PIECE = re.compile(r"\{([a-z]\w*)\}")
_TABLE = msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes())


def _expanded(pattern: str) -> str:
    return _PIECE.sub(lambda piece: _expanded(_TABLE["pieces"][piece[1]]), pattern)


def _format(kind: str, prefix: str, body: str, service: str = "", check: str = "") -> Format:
    return Format(kind, _expanded(prefix), _expanded(body), service, _CHECKS[check] if check else None)


FORMATS = tuple(_format(**row) for row in _TABLE["formats"])
SERVICES: dict[str, str] = _TABLE["services"]
SELF_HOSTED = frozenset(_TABLE["self-hosted"].split())
# Hosts under a service's site where any customer can read the requests.
_RENTED = re.compile(r"\.(?:compute(?:-1)?|execute-api|elb|cloudapp)\.|^cloudapp\.")


def service_named(name: str) -> str:
    """The service that a variable such as `GITHUB_TOKEN` is for, or nothing."""
    words = (_TABLE["aliases"].get(word, word) for word in name.lower().split("_"))
    return next((word for word in words if word in SERVICES), "")


def belongs(service: str, host: str) -> bool:
    sites = SERVICES.get(service, "").split()
    return any(host == site or host.endswith("." + site) for site in sites) and not _RENTED.search(host)
