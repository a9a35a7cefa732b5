"""The styles, scripts and icon, served under a digest of them all so that a browser keeps them for good."""

import hashlib
from functools import cache
from pathlib import Path

from starlette.responses import Response

from holdwire.server.access import OPEN
from holdwire.server.refusals import Refusal
from holdwire.server.routing import get

_FOLDER = Path(__file__).parent / "static"
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@cache
def files() -> dict[str, bytes]:
    """By name. The style sheets are joined into one, and their `@layer` decides which rule wins."""
    found = {path.name: path.read_bytes() for path in sorted([*_FOLDER.glob("js/*"), *_FOLDER.glob("*.svg")])}
    return found | {"console.css": b"\n".join(path.read_bytes() for path in sorted(_FOLDER.glob("css/*")))}


@cache
def _version() -> str:
    return hashlib.sha256(b"".join(files().values())).hexdigest()[:12]


def address(name: str) -> str:
    return f"/static/{_version()}/{name}"


@get("/static/{version}/{name}", roles=OPEN)
async def asset(version: str, name: str) -> Response:
    if name not in files():
        raise Refusal(404, f"the console has no file `{name}`")
    keep = "max-age=31536000, immutable" if version == _version() else "no-store"
    return Response(files()[name], media_type=_TYPES[Path(name).suffix], headers={"cache-control": keep})
