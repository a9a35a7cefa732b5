"""What is known about a host from its name: the kind of service, and whether it imitates another."""

import ipaddress
import re
import tomllib
import unicodedata
from functools import lru_cache
from pathlib import Path

from holdwire.analysis import hosts

TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_SERVICE = {
    domain: (kind, said["is"]) for kind, said in TABLE["kinds"].items() for domain in said["domains"].split()
}
_SEARCH = re.compile(rf"(?:www\.)?(?:{'|'.join(TABLE['search'])})")
_METADATA = frozenset(TABLE["metadata"].split())
_SPELT = re.compile(
    r"(?:^|[.-])(?:((?:\d{1,3}[.-]){3}\d{1,3})|([0-9a-f]{8}))\." + f"(?:{TABLE['wildcard']})$"
)
FREE_MAIL = re.compile(f"(?:{'|'.join(TABLE['free-mail'])})" + r"(?:\.[a-z]{2,3}){1,2}$")

# Letters that pass for ASCII ones. Accented Latin letters are left out: honest names are full of them.
_TWINS = str.maketrans(
    "аеорсухіјѕԁһӏԛԝѵкьпгтмαονρικυχγϲϳօոսհզցɑɡɩǀᴏᴠᴡᴢ", "aeopcyxijsdhlqwvkbnrtmaovpikuxycjonuhqgagilovwz"
)
_MIXABLE = {"CJK", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "HANGUL", "BOPOMOFO", "IDEOGRAPHIC"}


@lru_cache(maxsize=4096)
def describe(host: str) -> tuple[tuple[str, str], ...]:
    """The kind and detail of each finding about a normalised host."""
    found = []
    if address := hosts.address(host) or _spelt(host):
        if address.is_link_local or str(address) in _METADATA:
            found.append(("url.metadata", f"{host} is a link-local or cloud metadata address"))
        elif not (address.is_loopback or address.is_unspecified):
            found.append(("url.ip", f"{host} is a bare address, with no name behind it"))
    elif host in _METADATA:
        found.append(("url.metadata", f"{host} is a cloud metadata service"))
    elif _SEARCH.fullmatch(host):
        found.append(("url.search", f"{host} is a search engine"))
    labels = host.split(".")
    for start in (-1, -2, -3):
        if service := _SERVICE.get(".".join(labels[start:])):
            found.append((service[0], f"{host} is {service[1]}"))
            break
    if imitated := _imitated(host):
        found.append(("url.lookalike", f"{host} is spelt with look-alike letters, and reads as {imitated}"))
    return tuple(found)


def _spelt(host: str) -> hosts.Address | None:
    if not (match := _SPELT.search(host)):
        return None
    return hosts.address(match[1].replace("-", ".")) if match[1] else ipaddress.IPv4Address(int(match[2], 16))


def _imitated(host: str) -> str:
    """What a host reads as, if a label mixes alphabets or is all twins of ASCII under an ASCII ending."""
    if "xn--" not in host:
        return ""
    shown = hosts.readable(host)
    labels = shown.split(".")
    for label in labels:
        if label.isascii():
            continue
        scripts = {unicodedata.name(c, "?").split()[0] for c in label if c.isalpha()} - _MIXABLE
        if len(scripts) > 1 or (label.translate(_TWINS).isascii() and labels[-1].isascii()):
            return shown.translate(_TWINS)
    return ""
