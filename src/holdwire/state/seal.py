"""Encrypting what a session keeps on disk, as prompts and results hold secrets that no scanner knows."""

import hashlib
import os
from functools import cache, lru_cache
from types import ModuleType
from typing import Any

from msgspec import msgpack

_NONCE = _TAG = 32  # bytes, in AEGIS-256


@cache
def _sodium() -> ModuleType:
    """Imported on first use, to keep it out of start-up."""
    import nacl.bindings

    return nacl.bindings


@lru_cache(maxsize=8)
def _derived(key: bytes) -> bytes:
    return hashlib.sha256(b"holdwire provenance 1" + key).digest()


def seal(key: bytes, value: Any) -> bytes:
    nonce = os.urandom(_NONCE)
    sealed: bytes = _sodium().crypto_aead_aegis256_encrypt(msgpack.encode(value), None, nonce, _derived(key))
    return nonce + sealed


def unseal(key: bytes, sealed: bytes) -> Any:
    """The value, or None when it was sealed under another key or has been changed."""
    from nacl.exceptions import CryptoError

    if len(sealed) < _NONCE + _TAG:
        return None
    try:
        opened = _sodium().crypto_aead_aegis256_decrypt(sealed[_NONCE:], None, sealed[:_NONCE], _derived(key))
    except CryptoError:
        return None
    return msgpack.decode(opened)
