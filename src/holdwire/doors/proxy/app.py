"""The proxy as an ASGI application: routes a request, sends it upstream, and reports what goes wrong."""

import asyncio
import contextlib
import logging
import os
import re
from collections.abc import Callable
from functools import partial
from urllib.parse import parse_qs

from holdwire import plain
from holdwire.analysis import paths
from holdwire.clients import messages
from holdwire.core import rulings
from holdwire.core.guard import Guard
from holdwire.doors.proxy import outbound, redaction, relay
from holdwire.doors.proxy.conversations import Conversations
from holdwire.doors.proxy.history import History
from holdwire.doors.proxy.relay import Outlet
from holdwire.doors.proxy.rewrite.base import Rewriter, Unscreenable, decode, encode
from holdwire.doors.proxy.rewrite.responses import NOTICE_ID
from holdwire.doors.proxy.routes import ApiRoute, route
from holdwire.doors.proxy.settings import ProxySettings
from holdwire.doors.proxy.turn import Turn
from holdwire.errors import HoldwireError
from holdwire.review.settings import LENT, Model
from holdwire.wire import asgi
from holdwire.wire.asgi import BodyTooLarge, Receive, Scope, Send, header
from holdwire.wire.upstream import Upstream, UpstreamError, UpstreamReply

log = logging.getLogger("holdwire")

MAX_REQUEST_BYTES = 128 << 20
_SCREENED = "use Chat Completions, Responses, Messages, generateContent or /api/chat, over HTTP"
_CLIENT_SESSION = (b"x-claude-code-session-id", b"session-id", b"thread-id")
_CREDENTIALS = (b"authorization", b"x-api-key", b"api-key", b"openai-organization", b"openai-project")
_VERSIONED = re.compile(r"[^/]/v\d\w*(/openai)?/*\Z")
_VERSION = re.compile(r"\A/v1(alpha|beta1?)?(?=/)")
# The end of a route, and what stands in its place in the base URL of a reviewing model.
_REVIEW_BASES = (
    (r"/+(chat/+completions|responses|messages)\b.*", ""),
    (r"/+v1\w*/+\w*models/.*", "/v1beta/openai"),
    (r"/+\w*models/.*", "/openai"),
    (r"/+api/+chat\b.*", "/v1"),
)


class Proxy:
    """`announce` gets a line for each hold, stop and alert."""

    def __init__(
        self, guard: Guard, settings: ProxySettings, announce: Callable[[str], None] = log.info
    ) -> None:
        self._guard = guard
        self._settings = settings
        self._announce = announce
        self._upstream = Upstream(settings.upstream)
        self._conversations = Conversations(guard)
        self._canary = outbound.register_canary(guard, self._upstream.url) if settings.canary else ""
        self._tools = b""
        self._workspace = paths.place(os.path.abspath(settings.cwd or ""), str(guard.home), True).workspace

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._upstream.lifespan(receive, send, self._conversations.marks.save)
            return
        if "websocket" in header(scope["headers"], b"upgrade").lower():
            # This status makes Codex fall back to HTTP at once.
            await _refuse(scope, send, 426, HoldwireError("a WebSocket cannot be screened", _SCREENED))
            return
        outlet = Outlet(send)
        try:
            body = await asgi.read_body(receive, MAX_REQUEST_BYTES)
            await asgi.while_connected(receive, self._handle(scope, body, outlet))
        except ConnectionResetError:
            pass
        except Exception as error:
            if outlet.started:  # the connection drops, so the client cannot take the reply for whole
                log.error("a reply was cut off: %s", rulings.explain(error)[0])
            else:
                outlet.close()
                await _refuse(scope, send, _status(error), error)
        finally:
            outlet.close()

    async def _handle(self, scope: Scope, body: bytes, outlet: Outlet) -> None:
        found, query = route(scope["method"], scope["path"]), scope["query_string"].decode("latin-1")
        if found.kind == "refused" or (found.kind == "retrieve" and "starting_after" in parse_qs(query)):
            raise HoldwireError(f"`{scope['path']}` may carry tool calls that cannot be screened", _SCREENED)
        headers = [pair for pair in scope["headers"] if not pair[0].startswith(b"x-holdwire-")]
        plain = body
        if found.kind == "generate" or "json" in header(headers, b"content-type"):
            plain = outbound.decompress(body, header(headers, b"content-encoding").lower(), MAX_REQUEST_BYTES)
        agent = header(scope["headers"], b"x-holdwire-agent") or self._settings.agent
        history, owed = None, []
        if found.kind == "generate":
            history = History(plain, found)
            owed = self._conversations.owed(agent, history.link)
        elif found.kind == "retrieve":
            history = History(
                encode({"previous_response_id": found.link, "stream": "stream=true" in query}), found
            )
        if (changed := self._change(found, plain, owed, agent)) is not None:
            body, headers = changed, [pair for pair in headers if pair[0] != b"content-encoding"]
        path = scope["raw_path"].decode("latin-1") + (f"?{query}" if query else "")
        if _VERSIONED.search(self._upstream.url):
            path = _VERSION.sub("", path)
        sending = self._upstream.request(scope["method"], headers, body, path)
        if history is None:
            async with sending as reply:
                is_known = partial(self._is_known, agent, plain) if found.kind == "history" else None
                watch = reply.status < 400 and found.kind != "download"
                await relay.pass_on(reply, outlet, watch=watch, is_known=is_known)
            return
        if self._settings.review:  # each request is handled in a task, and so a context, of its own
            LENT.set(self._reviewer(found, path, headers))
        beginning = asyncio.create_task(self._begin(agent, history, scope["headers"]))
        try:
            async with sending as reply:
                turn = await beginning
                if reply.status >= 400:
                    await relay.pass_on(reply, outlet, watch=False)
                else:
                    rewriter = found.rewriter(turn.new_filter)
                    rewriter.offered = history.tools
                    await _screen(reply, outlet, rewriter, turn, history.stream)
        finally:
            beginning.cancel()

    def _reviewer(self, found: ApiRoute, target: str, headers: asgi.Headers) -> Model:
        """The upstream's model, with this request's key. Gemini and Ollama serve Chat Completions too."""
        path, _, query = target.partition("?")
        for end, base in _REVIEW_BASES:
            path = re.sub(end, base, path, flags=re.IGNORECASE)
        proof = tuple(pair for pair in headers if pair[0] in _CREDENTIALS)
        if key := header(headers, b"x-goog-api-key") or parse_qs(query).get("key", [""])[0]:
            proof = ((b"authorization", f"Bearer {key}".encode()),)
        url = self._upstream.url.rstrip("/") + path
        return Model(self._settings.review, url, "", found.system == "system", proof)

    def _is_known(self, agent: str, request: bytes, call: messages.ToolCall) -> bool:
        """Whether the client has had a call: it was allowed here, or the request itself brought it."""
        marks = self._conversations.marks
        return encode(call.id) in request or bool(marks.find(marks.of_call(agent, call)))

    async def _begin(self, agent: str, history: History, headers: asgi.Headers) -> Turn:
        await asyncio.sleep(0)  # lets the request go out first, so that this is done while the model thinks
        if history.tools != self._tools:
            self._guard.definitions.update(messages.definitions(decode(history.tools)))
            self._tools = history.tools
        settings, conversations = self._settings, self._conversations
        client = next(filter(None, (header(headers, name) for name in _CLIENT_SESSION)), "")
        named = header(headers, b"x-holdwire-session")
        context = plain.context(header(headers, b"x-holdwire-context"))
        conversation = conversations.enter(agent, history, settings.cwd, named, client)
        self._guard.definitions.update(history.added)
        history.release()
        session = self._guard.session(conversation.name, settings.cwd, conversation.id, context=context)
        return Turn(settings, conversations, conversation, session, self._announce, history.thread, client)

    def _change(self, found: ApiRoute, body: bytes, owed: list[messages.Json], agent: str) -> bytes | None:
        """The request to send in the place of `body`, or None to send that."""
        canary = self._canary if found.kind == "generate" else ""
        noticed = found.system == "instructions" and NOTICE_ID.encode() in body
        self._guard.containment()  # takes up an edit to the policy
        policy = self._guard.policies.for_workspace(self._workspace)
        if not (
            self._settings.redact or policy.sanitizes or canary or owed or noticed or found.kind == "other"
        ):
            return None
        try:
            request = decode(body)
        except ValueError:  # an upload, or no body
            request = None
        if not isinstance(request, dict):
            if self._settings.redact:
                redaction.refuse_secrets(body)
            return None
        if found.kind == "other" and (request.get("tools") or request.get("functions")):
            raise HoldwireError("the request offers tools on a route that cannot be screened", _SCREENED)
        changed = noticed and outbound.drop_orphans(request)
        if policy.sanitizes and found.restate:
            changed |= outbound.sanitise_restated(found.restate(request), policy)
        elif policy.sanitizes:
            changed |= outbound.sanitise(request, policy, partial(self._conversations.is_sanitised, agent))
        if owed:
            outbound.settle(request, owed)
        if self._settings.redact and (redacted := redaction.without_secrets(request)) != request:
            request, changed = redacted, True
        if canary:
            outbound.plant(request, found.system, canary)
        return encode(request) if changed or owed or canary else None


async def _screen(
    reply: UpstreamReply, outlet: Outlet, rewriter: Rewriter, turn: Turn, asked_for_stream: bool
) -> None:
    streamed = rewriter.is_streamed(header(reply.headers, b"content-type").lower(), asked_for_stream)
    try:
        if reply.status >= 300:  # the client would follow it, and get its calls from there
            raise Unscreenable("the upstream answered with a redirect", "give --upstream the final address")
        await (relay.screen_stream if streamed else relay.screen_whole)(reply, outlet, rewriter, turn)
    except Exception as error:
        if isinstance(error, Unscreenable):
            turn.alert("unscreenable", error.message)
        if not (streamed and outlet.started):
            raise
        await outlet.end(rewriter.failure(_words(error)))
    finally:
        with contextlib.suppress(HoldwireError, OSError):
            turn.finish(rewriter)


def _status(error: Exception) -> int:
    if isinstance(error, UpstreamError | Unscreenable):
        return 502
    return 413 if isinstance(error, BodyTooLarge) else 400 if isinstance(error, HoldwireError) else 500


def _words(error: Exception) -> str:
    if isinstance(error, HoldwireError):
        return f"Holdwire: {error.message}" + (f" (help: {error.help})" if error.help else "")
    log.error("the proxy failed: %s", rulings.trace_of(error))
    return f"Holdwire: {rulings.explain(error)[0]}"


async def _refuse(scope: Scope, send: Send, status: int, error: Exception) -> None:
    """Only a failed connection is worth another try."""
    body = route(scope["method"], scope["path"]).rewriter.error(status, _words(error))
    retry = b"true" if isinstance(error, UpstreamError) else b"false"
    await asgi.respond(send, status, encode(body), [*asgi.JSON, (b"x-should-retry", retry)])
