"""Reading a request's JSON body."""

import json
import re
from typing import Any, NoReturn

import msgspec

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_CONTENT = ("args", "result", "text")  # the session reads these, in the same way for every door


def decode(body: bytes, kind: Any) -> Any:
    """What an agent wrote or read may hold half a surrogate pair. Names and ids may not."""
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.DecodeError as error:
        if not _SURROGATE.search(body):
            raise
        try:
            fields = json.loads(body.decode(), parse_constant=_refuse)
            msgspec.json.encode({name: value for name, value in fields.items() if name not in _CONTENT})
        except (ValueError, AttributeError):
            raise error from None
        return msgspec.convert(fields, kind)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"`{constant}` is not JSON")
