"""The credentials that stay outside the sandbox, their stand-ins, and the hosts that each belongs to."""

import hashlib
import os
import re
import string
from collections.abc import Collection, Mapping
from typing import NamedTuple
from urllib.parse import quote, unquote

from holdwire.analysis.packages.project import on_default_site
from holdwire.analysis.secrets import About, Known, scan
from holdwire.analysis.secrets.files import is_distinct, values_in
from holdwire.analysis.secrets.formats import belongs, crc_base62, service_named
from holdwire.analysis.secrets.known import SHORTEST
from holdwire.analysis.secrets.names import is_secret_name
from holdwire.analysis.traffic.request import TABLE, Request, endpoint, endpoints
from holdwire.errors import HoldwireError

_LOGIN = re.compile(r"\b(?P<scheme>[a-z][\w+]{1,30}://)[^\s:/@]*:(?P<value>[^\s/]+)@(?P<place>[\w.:\[\]-]+)")
_REGISTRY_TOKEN = re.compile(r"(?m)^\s*//(?P<place>[^\s/]+)\S*:_auth(?:Token)? *= *\"?(?P<value>[^\s\"]+)")
_ADDRESS_NAME = re.compile(r"_(?:URL|HOST|ENDPOINT|API_BASE|REGISTRY)$", re.I)
_LABEL = re.compile(rb"(?:[A-Za-z0-9]{1,7}[-_.]){1,3}|.{4}", re.S)  # such as `sk-ant-oat01-`
_LONGEST_LABEL = 14
_ALPHABETS = [each.encode() for each in (string.digits, string.ascii_lowercase, string.ascii_uppercase)]
_HEX = [b"0123456789", b"abcdef", b"ABCDEF"]


class Credential(NamedTuple):
    real: bytes
    stand_in: bytes  # of the same length
    about: About  # its hosts are names with their subdomains, and endpoints with a port

    def is_for(self, request: Request) -> bool:
        """Whether a request is to the credential's own service, by a way that nobody can listen in on."""
        target, about = request.target, self.about
        if endpoint(target) in about.hosts and (request.scheme == "https" or request.port != 443):
            return True
        if request.scheme != "https" and target.zone != "loopback":
            return False
        if f".{target.host}".endswith(tuple(f".{host}" for host in about.hosts)):
            return True
        is_own = belongs(about.service, target.host) or on_default_site(about.service, target.host)
        return is_own and not re.fullmatch(TABLE["tenants"], target.host)


class Credentials:
    def __init__(self, key: bytes, environ: Mapping[str, str]) -> None:
        self._key, self._environ = key, environ
        self.all: dict[bytes, Credential] = {}  # by stand-in
        self.stand_ins = Known(key, fake=True)

    def withhold(self, named: Mapping[str, tuple[str, ...]], kept: Collection[str]) -> dict[str, str]:
        """The environment with stand-ins. `named` has the hosts of the variables that the policy names."""
        inside = dict(self._environ)
        for name, value in self._environ.items():
            if name in kept or not value or name.startswith("GIT_CONFIG_KEY_"):  # a setting's name
                continue
            data = os.fsencode(value)
            if name in named and len(data) < SHORTEST:
                help = "use a longer one, or list it under `network.keep`"
                raise HoldwireError(f"the credential `{name}` is too short to have a stand-in", help)
            if name in named or (is_secret_name(name) and is_distinct(data) and not _LOGIN.search(value)):
                inside[name] = self._add(value, name, "the environment", named.get(name, ()))
            else:
                inside[name] = self._disguise(value, name, "the environment")
        return inside

    def disguise(self, text: str, source: str) -> str:
        """A file of settings, with stand-ins."""
        found = {match["value"]: endpoints([match["place"]]) for match in _REGISTRY_TOKEN.finditer(text)}
        others = {os.fsdecode(value): () for _, value, host in values_in(os.fsencode(text)) if not host}
        for value, hosts in (others | found).items():
            if value.startswith("${"):  # the file only says which variable is for which registry
                if given := self._environ.get(name := value.strip("${}?")):
                    self._add(given, name, "the environment", hosts)
            elif len(value) >= SHORTEST:
                text = text.replace(value, self._add(value, "", source, hosts))
        return self._disguise(text, "", source)

    def _disguise(self, text: str, name: str, source: str) -> str:
        """Replace the passwords in URLs, and the tokens that their format gives away."""
        for login in _LOGIN.finditer(text):
            hosts, password = endpoints([login["scheme"] + login["place"]]), unquote(login["value"])
            # The gate can put none back into a database's protocol, and this one opens nothing elsewhere.
            is_local = "".join(hosts).startswith("localhost:") and not login["scheme"].startswith("http")
            if len(password) >= SHORTEST and not is_local:
                stand_in = quote(os.fsencode(self._add(password, name, source, hosts)), safe="")
                text = text.replace(f":{login['value']}@", f":{stand_in}@")
        for secret in scan(data := os.fsencode(text)):
            value = os.fsdecode(data[secret.start : secret.end])  # encoded, if it is
            if len(secret.value) >= SHORTEST and not secret.kind.endswith("-password"):
                text = text.replace(value, self._add(value, name, source, ()))
        return text

    def _add(self, value: str, name: str, source: str, hosts: tuple[str, ...]) -> str:
        real = os.fsencode(value)
        if any(real in stand_in for stand_in in self.all):
            return value
        found = next((secret.about for secret in scan(real) if secret.start == 0), None)
        stand_in = self._shaped(real, found.kind if found else "")
        earlier = self.all[stand_in].about.hosts if stand_in in self.all else ()
        service = (found and found.service) or service_named(name)
        hosts = hosts or _named_beside(name, service, self._environ)
        about = About(found.kind if found else "secret", name, source, service, (*earlier, *hosts))
        self.all[stand_in] = Credential(real, stand_in, about)
        decoy = About("stand-in", stand_in.hex(), decoy="stand-in")
        self.stand_ins.add(self.stand_ins.marks(stand_in), decoy)
        return os.fsdecode(stand_in)

    def _shaped(self, real: bytes, kind: str) -> bytes:
        """The same in every run, since a client may remember which key it was told to use."""
        label = _LABEL.match(real[:_LONGEST_LABEL]) if kind else None
        kept = label.end() if label else 0
        alphabets = _HEX if re.fullmatch(rb"[\da-fA-F-]+", real[kept:]) else _ALPHABETS
        fake = bytearray(real)
        for place, draw in enumerate(hashlib.shake_256(self._key + real).digest(len(real))[kept:], kept):
            if alphabet := next((each for each in alphabets if real[place] in each), None):
                fake[place] = alphabet[draw % len(alphabet)]
        if crc_base62(real[4:-6]).encode() == real[-6:]:
            fake[-6:] = crc_base62(bytes(fake[4:-6])).encode()
        if fake == real:
            return hashlib.shake_256(self._key + real).hexdigest(len(real))[: len(real)].encode()
        return bytes(fake)

    def of(self, request: Request) -> list[Credential]:
        """Those that belong where a request is going."""
        return [credential for credential in self.all.values() if credential.is_for(request)]


def _named_beside(name: str, service: str, environ: Mapping[str, str]) -> tuple[str, ...]:
    """The endpoints that go with a variable, as `ACME_API_URL` does with `ACME_TOKEN`."""
    families = tuple(f"{word}_" for word in (name.lower().partition("_")[0], service) if word)
    beside = (key for key in environ if key.lower().startswith(families) and _ADDRESS_NAME.search(key))
    return endpoints(environ[key] for key in beside)
