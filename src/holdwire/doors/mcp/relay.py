"""One MCP connection in either era, without I/O: messages in, commands out.

Bytes pass as they came, unless the screener stops a call or changes a result.
"""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import Struct

from holdwire.clients.messages import part
from holdwire.core import rulings
from holdwire.doors.mcp import content, messages
from holdwire.doors.mcp.messages import FAILED, Id, Message, Unreadable, is_id
from holdwire.doors.mcp.screener import ScreenedCall, Screener
from holdwire.runtime.recent import Recent

START_SECONDS = 60.0
_REMEMBERED = 4096  # tasks, unfinished rounds and unanswered requests, each

_DECIDED = ("tools/call", "resources/read", "prompts/get")  # each takes the agent's words to the server
_GREETINGS = ("initialize", "server/discover")
_ENDLESS = ("subscriptions/listen", "tasks/result")  # silence is their normal state
_UNREAD = (*_GREETINGS, "tools/list", "ping", "subscriptions/listen")
_TASK_NEWS = ("notifications/tasks", "notifications/tasks/status")


class ToServer(NamedTuple):
    data: bytes


class ToClient(NamedTuple):
    data: bytes


class Request(Struct, eq=False):
    """A client's request that has no answer yet. As a command: wait for its hold, then call `settle`."""

    message: Message
    raw: bytes
    heard: float  # when it was sent, or last showed progress
    screened: ScreenedCall | None = None

    @property
    def token(self) -> Any:
        return part(self.message, "params", "_meta").get("progressToken")


Command = ToServer | ToClient | Request


class Unfinished:
    """Calls that outlive their request. Over HTTP the rest may come on another connection."""

    def __init__(self) -> None:
        self.tasks: Recent[str, ScreenedCall] = Recent(_REMEMBERED)
        self.rounds: Recent[str, ScreenedCall] = Recent(
            _REMEMBERED
        )  # the client will repeat these, with input


class Relay:
    def __init__(self, screener: Screener, unfinished: Unfinished | None = None) -> None:
        self.screener = screener
        self._unfinished = unfinished or Unfinished()
        self._asked: set[Id] = set()  # the server's requests that the client has yet to answer
        self.sent: Recent[Id, Request] = Recent(_REMEMBERED)
        self.held: dict[Id, Request] = {}

    def from_client(self, raw: bytes | None, now: float) -> list[Command]:
        try:
            return self.take(messages.from_client(raw), raw or b"", now)
        except Unreadable as error:
            return [self.refuse(error)]

    def refuse(self, error: Unreadable) -> ToClient:
        reason = f"a message was refused: {error.message}"
        self.screener.refuse(reason)
        return ToClient(messages.error(error.id, error.code, reason))

    def take(self, message: Message, raw: bytes, now: float) -> list[Command]:
        """`from_client`, for a message that is already read. Raises `Unreadable`."""
        method, id = message.get("method"), message.get("id")
        if method is None:
            if is_id(id) and id in self._asked:
                self._asked.discard(id)
                for waiting in self.sent.values():
                    waiting.heard = now
            stop = self._stop_of_sampling([message.get("result")])
            return [ToServer(messages.error(id, FAILED, stop) if stop else raw)]
        if not is_id(id):
            if method in _DECIDED:
                raise Unreadable(f"`{method}` has no id")
            cancels = method == "notifications/cancelled"
            return [] if cancels and self.cancel(message) else [ToServer(raw)]
        if id in self.sent or id in self.held:
            raise Unreadable("its id belongs to a request that is still open", id=id)
        request = Request(message, raw, now)
        params, earlier = part(message, "params"), None
        answers = params.get("inputResponses")
        if answers and (stop := self._stop_of_sampling(part(answers).values())):
            return [_stopped(request, stop)]
        if method not in _DECIDED:
            return self._send(request)
        if self._unfinished.rounds and ("inputResponses" in params or "requestState" in params):
            earlier = self._unfinished.rounds.pop(_round(params, params), None)
        try:
            request.screened = self.screener.check(*_as_call(method, params), earlier)
        except Exception as error:  # there is no session to deny it, and the client must not wait for ever
            return [_failure(request, f"the call could not be checked: {rulings.explain(error)[0]}")]
        if request.screened.decision.verdict == "hold":
            self.held[id] = request
            return [request]
        return self._send(request)

    def _stop_of_sampling(self, answers: Iterable[Any]) -> str:
        """Why the server may not have these answers of the client's, if its model wrote any."""
        for answer in answers:
            for sampled in (part(answer), part(answer, "result")):  # the second is a task's
                try:
                    if (
                        "model" in sampled
                        and not (said := self.screener.sampled(sampled.get("content"))).allowed
                    ):
                        return said.message
                except Exception as error:
                    return f"the model's answer could not be checked: {rulings.explain(error)[0]}"
        return ""

    def cancel(self, notice: Message) -> bool:
        """Forget the request that a notice names. True if it was held, and so the server never saw it."""
        if not is_id(id := part(notice, "params").get("requestId")):
            return False
        self.sent.pop(id, None)
        return self.held.pop(id, None) is not None

    def is_held(self, request: Request) -> bool:
        return self.held.get(request.message["id"]) is request

    def settle(self, request: Request, now: float) -> list[Command]:
        """A held call's wait is over, and its `screened` has the outcome."""
        if not self.is_held(request):
            return []
        del self.held[request.message["id"]]
        request.heard = now
        return self._send(request)

    def _send(self, request: Request) -> list[Command]:
        if request.screened and not request.screened.decision.allowed:
            return [_stopped(request, request.screened.decision.message)]
        self.sent[request.message["id"]] = request
        return [ToServer(request.raw)]

    def from_server(self, raw: bytes, now: float) -> list[bytes]:
        """What the client gets. Raises `Unreadable`."""
        shown = []
        for message, data in messages.from_server(raw):
            try:
                shown.append(self._screen(message, data, now))
            except Exception as error:  # what was not noted must not be read
                reason = f"a message from the server is withheld: {rulings.explain(error)[0]}"
                if "method" in message or not is_id(message.get("id")):
                    raise Unreadable(reason) from error
                shown.append(messages.error(message["id"], FAILED, reason))
        return shown

    def _screen(self, message: Message, raw: bytes, now: float) -> bytes:
        method, id = message.get("method"), message.get("id")
        if method is not None:
            raw = self._note(message, raw, now)
        request = self.sent.pop(id, None) if method is None and is_id(id) else None
        for key in ("result", "error"):
            if isinstance(body := message.get(key), dict):
                shown = self._answer(request, body, failed=key == "error")
                if shown is not body:
                    message = {**message, key: shown}
                    raw = messages.encode(message)
        return raw

    def _note(self, message: Message, raw: bytes, now: float) -> bytes:
        """A server's own request or notification."""
        method, params = message["method"], part(message, "params")
        if is_id(message.get("id")):
            if len(self._asked) < _REMEMBERED:
                self._asked.add(message["id"])
            self.screener.read(str(method), params)
        elif method == "notifications/progress":
            for request in self.sent.values():
                if request.token == params.get("progressToken"):
                    request.heard = now
        elif method == "notifications/cancelled" and is_id(params.get("requestId")):
            self._asked.discard(params["requestId"])
        elif method in _TASK_NEWS and (shown := self._answer(Request(message, raw, now), params)) != params:
            return messages.encode({**message, "params": shown})
        return raw

    def _answer(self, request: Request | None, body: Message, failed: bool = False) -> Message:
        # Clients match ids loosely, `"1"` for `1`, so an answer to no known request may be any answer.
        method = request.message["method"] if request else ""
        params = part(request.message, "params") if request else {}
        if method in ("", "tools/list") and isinstance(tools := body.get("tools"), list):
            shown = self.screener.tools(tools)
            body = body if len(shown) == len(tools) else {**body, "tools": shown}
        if method in ("", *_GREETINGS) and not self.screener.instructions(body.get("instructions")):
            body = {key: value for key, value in body.items() if key != "instructions"}
        if method in _UNREAD:
            return body
        screened = request.screened if request else None
        if screened:
            more = self._continues(screened, params, body)
        else:
            screened, more = self._unfinished.tasks.get(str(params.get("taskId"))), True
        if screened is None:
            self.screener.read(method, body)
            return body
        text = self.screener.observe(screened, body, more=more, failed=failed or body.get("isError") is True)
        return body if text is None else content.replaced(body, text)

    def _continues(self, screened: ScreenedCall, params: Message, body: Message) -> bool:
        if body.get("resultType") == "input_required":
            self._unfinished.rounds[_round(params, body)] = screened
            return True
        if task := (part(body, "task") or body).get("taskId"):
            self._unfinished.tasks[str(task)] = screened
        return bool(task)

    def is_overdue(self, request: Request, now: float, seconds: float) -> bool:
        """Whether the server has been silent about a request for too long, and not for want of the client."""
        method = request.message["method"]
        limit = min(seconds, START_SECONDS) if method in _GREETINGS else seconds
        return not self._asked and method not in _ENDLESS and now - request.heard >= limit

    def overdue(self, now: float, seconds: float) -> list[Command]:
        """Give up on the requests that are overdue."""
        commands: list[Command] = []
        for id, request in list(self.sent.items()):
            if self.is_overdue(request, now, seconds):
                del self.sent[id]
                method = request.message["method"]
                reason = f"the server did not answer `{method}` in {now - request.heard:.0f} seconds"
                commands.append(_failure(request, reason))
                if method not in _GREETINGS:
                    notice = messages.notification("notifications/cancelled", requestId=id, reason=reason)
                    commands.append(ToServer(notice))
        return commands

    def fail(self, reason: str) -> list[Command]:
        """Answer every open request, as the server never will."""
        requests = [*self.sent.values(), *self.held.values()]
        self.sent.clear()
        self.held.clear()
        return [_failure(request, reason) for request in requests]


def _as_call(method: str, params: Message) -> tuple[Any, Any]:
    """The tool and the arguments that a request is decided as."""
    if method == "resources/read":
        return "read_resource", {"uri": params.get("uri")}
    if method == "prompts/get":
        return "get_prompt", {"name": params.get("name"), "arguments": params.get("arguments")}
    return params.get("name"), params.get("arguments")


def _failure(request: Request, reason: str) -> ToClient:
    return ToClient(messages.error(request.message["id"], FAILED, reason))


def _stopped(request: Request, reason: str) -> ToClient:
    # A client that asks for a task cannot read a tool's result in its place.
    if request.message["method"] != "tools/call" or "task" in part(request.message, "params"):
        return _failure(request, reason)
    return ToClient(messages.tool_error(request.message, reason))


def _round(params: Message, state: Message) -> str:
    return json.dumps(
        [params.get("name"), params.get("arguments") or {}, state.get("requestState")], sort_keys=True
    )
