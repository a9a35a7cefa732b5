"""What every client's hooks come down to: an event goes in, and an answer comes out."""

from typing import Any, Literal, NamedTuple

Kind = Literal["start", "prompt", "call", "result", "settings"]


class Malformed(ValueError):
    """The hook's input is not what its client documents."""


class Event(NamedTuple):
    session: str
    cwd: str
    prompts: tuple[tuple[str, str], ...] = ()  # text and role
    tool: str = ""
    args: dict[str, Any] = {}  # noqa: RUF012 (never changed)
    call_id: str = ""
    can_ask: bool = False  # the client would enforce its own prompt for this call
    preview: bool = False  # a later hook, which can ask, should see this call too
    result: Any = None  # what the model reads
    response: Any = None  # the same, in the client's own shape
    maybe_refused: bool = False  # a failure that may be the client's own refusal to run the call
    more: bool = False  # a later hook reports on this call too
    path: str = ""  # the settings file that changed
    parent: str = ""  # for a subagent with an id of its own: the session or the call that started it
    children: tuple[str, ...] = ()  # the ids under which a subagent of this session will report
    attached: tuple[str, ...] = ()  # the paths that a prompt pulls in
    unseen: bool = False  # the model was given something that the hook was not
    transcript: str = ""


class HookAnswer(NamedTuple):
    verdict: Literal["allow", "ask", "deny"] = "allow"
    reason: str = ""
    replacement: str | None = None  # for the model to read in place of the result
    response: Any = None  # the shape that the replacement has to fit
    feedback: str = ""  # for the model to read after the result
    notice: str = ""  # for the person, where the client can show one


class HookOutput(NamedTuple):
    """What the hook's process does: with status 0 the text is its output, otherwise its error."""

    text: str = ""
    status: int = 0
