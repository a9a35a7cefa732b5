"""Ed25519 signatures by this machine's key, which anyone can check with the public key alone.

Every signature names its purpose, so that one made for a receipt is worthless as a checkpoint.
"""

import hashlib
import os
import threading
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import Struct

from holdwire.errors import HoldwireError
from holdwire.home import KEY_BYTES, key

if TYPE_CHECKING:
    from nacl.signing import SigningKey, VerifyKey

T = TypeVar("T")
VERSION = 1

# A child forked while another thread is inside the import would wait for that thread for ever.
_importing = threading.Lock()
os.register_at_fork(
    before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
)


class BadSignature(HoldwireError):
    """A signed document is damaged, or was not signed by the expected key."""


class _Document(Struct, forbid_unknown_fields=True):
    v: int
    purpose: str
    body: Any
    key: str
    signature: str


class _Versioned(Struct):
    v: int


def _key_types() -> "tuple[type[SigningKey], type[VerifyKey]]":
    """Imported on first use, to keep libsodium out of start-up."""
    with _importing:
        from nacl import signing

    return signing.SigningKey, signing.VerifyKey


def _message(purpose: str, data: bytes) -> bytes:
    return b"holdwire %b\n%b" % (purpose.encode(), data)


def _dsse_message(payload_type: str, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding, whose start keeps it apart from Holdwire's own messages."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def _canonical(plain: object) -> bytes:
    return msgspec.json.encode(plain, order="sorted")


class Signer:
    """This machine's key, made on first use, or the one that a `seed` gives."""

    def __init__(self, home: Path, seed: bytes = b"") -> None:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._seed = seed or key(home, "signing")

    @cached_property
    def _private(self) -> "SigningKey":
        return _key_types()[0](self._seed)

    @cached_property
    def public_key(self) -> str:
        """As 64 hexadecimal digits."""
        return bytes(self._private.verify_key).hex()

    def sign(self, purpose: str, data: bytes) -> str:
        return self._private.sign(_message(purpose, data)).signature.hex()

    def sign_dsse(self, payload_type: str, payload: bytes) -> bytes:
        return self._private.sign(_dsse_message(payload_type, payload)).signature

    def document(self, purpose: str, body: object) -> bytes:
        """One line of JSON that holds `body`, signed. `open_document` reads it."""
        plain = msgspec.json.decode(msgspec.json.encode(body))
        signature = self.sign(purpose, _canonical(plain))
        return msgspec.json.encode(_Document(VERSION, purpose, plain, self.public_key, signature))


def own_public_key(home: Path) -> str | None:
    """For readers, which must not make a key where there is none."""
    return Signer(home).public_key if (home / "keys" / "signing.key").exists() else None


def _holds(public_key: str, message: bytes, signature: str) -> bool:
    public = _key_types()[1]
    from nacl.exceptions import BadSignatureError

    try:
        raw = bytes.fromhex(signature)
        public(bytes.fromhex(public_key)).verify(message, raw)
    except (BadSignatureError, ValueError):
        return False
    return raw.hex() == signature


def is_signed(public_key: str, purpose: str, data: bytes, signature: str) -> bool:
    return _holds(public_key, _message(purpose, data), signature)


def is_signed_dsse(public_key: str, payload_type: str, payload: bytes, signature: bytes) -> bool:
    return _holds(public_key, _dsse_message(payload_type, payload), signature.hex())


def open_document(data: bytes, purpose: str, kind: type[T], public_key: str | None) -> T:
    """A signed document's body, however its JSON is laid out. With no key it is NOT checked."""
    try:
        if (version := msgspec.json.decode(data, type=_Versioned).v) > VERSION:
            raise newer_format(f"the {purpose}", version)
        document = msgspec.json.decode(data, type=_Document)
        body = _canonical(document.body)
        if public_key is not None:
            if document.key != public_key:
                raise BadSignature(f"the {purpose} was signed by another key")
            labelled = (document.v, document.purpose) == (VERSION, purpose)
            if not (labelled and is_signed(public_key, purpose, body, document.signature)):
                raise BadSignature(f"the {purpose} does not match its signature")
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadSignature(f"the {purpose} cannot be read: {error}") from error


def parse_public_key(text: str) -> str:
    """A public key as someone typed or sent it, in the form that `Signer.public_key` has."""
    try:
        raw = bytes.fromhex(text)
    except ValueError:
        raw = b""
    if len(raw) != KEY_BYTES:
        raise HoldwireError(
            f"`{text[:80]}` is not a public key",
            help="`holdwire ledger key` prints one: 64 hexadecimal digits",
        )
    return raw.hex()


def fingerprint(public_key: str) -> str:
    """A short name for a key."""
    return hashlib.sha256(bytes.fromhex(public_key)).hexdigest()[:24]


def newer_format(what: str, version: int) -> HoldwireError:
    return HoldwireError(
        f"{what} has format {version}, newer than this Holdwire reads", help="upgrade Holdwire"
    )
