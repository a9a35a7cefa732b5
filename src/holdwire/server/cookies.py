"""Who a browser is, by its cookies.

A browser sends a host's cookies to every port, so a development server that an agent starts on this machine
can see them. A cookie therefore only reads. A write also needs the session's key, which is handed over once,
at sign-in, and lives in the storage of the console's own origin. That stops forged requests too.
"""

import hmac

from starlette.responses import Response
from starlette.types import Scope

from holdwire.server.passes import SECONDS, Kind, Pass, Passes
from holdwire.server.refusals import Refusal
from holdwire.server.server import Server
from holdwire.state.tokens import Token, digest_of
from holdwire.wire.asgi import header

KEY_HEADER = b"x-holdwire-key"
MASKS = "holdwire.masks"  # in a request's scope: its route hides arguments from a share link
KINDS: tuple[Kind, ...] = ("session", "share")  # in this order, so that a share link demotes nobody


def _name(scope: Scope, kind: Kind) -> str:
    port = header(scope["headers"], b"host").rpartition(":")[2]
    return f"holdwire-{kind}-{port if port.isdecimal() else 0}"


def secret_of(scope: Scope, kind: Kind) -> str:
    start = f"{_name(scope, kind)}="
    pairs = (pair.strip() for pair in header(scope["headers"], b"cookie").split(";"))
    return next((pair.removeprefix(start) for pair in pairs if pair.startswith(start)), "")


def give(response: Response, scope: Scope, kind: Kind, secret: str) -> None:
    """With no secret, it removes the cookie."""
    secure = scope["scheme"] == "https" or header(scope["headers"], b"origin").startswith("https:")
    age = SECONDS[kind] if secret else 0
    response.set_cookie(_name(scope, kind), secret, age, httponly=True, secure=secure, samesite="lax")


def pass_of(server: Server, scope: Scope) -> Pass | None:
    passes = Passes(server.control)
    for kind in KINDS:
        found = passes.find(secret_of(scope, kind))
        if found and found.kind == kind and (not found.is_borrowed or server.tokens.is_valid(found.token)):
            return found
    return None


def token_of(server: Server, scope: Scope) -> Token | None:
    found = pass_of(server, scope)
    if found is None:
        return None
    reading = scope.get("method") in ("GET", "HEAD")
    if found.kind == "share":
        # Only the console's own routes know how to hide arguments.
        if not (reading and scope.get(MASKS)):
            raise Refusal(403, "a share link only reads the console", "sign in to act")
    elif not (reading or hmac.compare_digest(digest_of(header(scope["headers"], KEY_HEADER)), found.key)):
        raise Refusal(403, "the request lacks this session's key", "sign in again with `holdwire console`")
    return found.token
