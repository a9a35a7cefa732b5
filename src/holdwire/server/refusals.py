"""How every error is answered: a status and `{error, help}`."""

import logging

import msgspec
from msgspec import Struct
from starlette.responses import Response

from holdwire import plain
from holdwire.core import rulings
from holdwire.errors import HoldwireError
from holdwire.fleet.incidents import UnknownIncident, WrongState
from holdwire.state.holds import AlreadyAnswered, UnknownHold
from holdwire.state.storage import Unavailable
from holdwire.state.versions import Outdated
from holdwire.text import misfit
from holdwire.wire.asgi import BodyTooLarge

log = logging.getLogger("holdwire")


class ErrorBody(Struct, frozen=True):
    error: str
    help: str = ""


class Refusal(HoldwireError):
    """An error with a status of its own. Any other `HoldwireError` is the request's fault: 400."""

    def __init__(self, status: int, message: str, help: str = "", **headers: str) -> None:
        super().__init__(message, help)
        self.status = status
        self.headers = _HEADERS.get(status, {}) | headers


def too_large(limit: int) -> Refusal:
    return Refusal(413, f"the request is larger than {limit:,} bytes", "send less, or raise --max-body")


_STATUSES = {
    UnknownHold: 404,
    UnknownIncident: 404,
    WrongState: 409,
    Outdated: 409,
    AlreadyAnswered: 409,
    BodyTooLarge: 413,
    Unavailable: 503,
}
_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, msgspec.DecodeError):
        return Refusal(400, misfit(error, "the request"))
    if isinstance(error, UnicodeError):
        return Refusal(400, "the request is not UTF-8 text")
    if isinstance(error, RecursionError):
        return Refusal(400, f"the request nests deeper than {plain.MAX_DEPTH} levels")
    if isinstance(error, OSError) or isinstance(error.__cause__, OSError):
        return Refusal(503, *rulings.explain(error))
    if isinstance(error, HoldwireError):
        return Refusal(_STATUSES.get(type(error), 400), error.message, error.help)
    log.error("a request failed: %s", rulings.trace_of(error))
    return Refusal(500, "the server failed", "its log has the cause")


def problem(error: Exception) -> ErrorBody:
    """Messages quote the request, so they are redacted."""
    message, help = rulings.explain(_as_refusal(error))
    return ErrorBody(message, plain.text(help))


def answer(error: Exception) -> Response:
    refusal = _as_refusal(error)
    return Response(
        msgspec.json.encode(problem(refusal)), refusal.status, refusal.headers, "application/json"
    )
