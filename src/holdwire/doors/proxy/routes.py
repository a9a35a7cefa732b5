"""What each route of a model's API can carry."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Literal, NamedTuple

from holdwire.clients import native
from holdwire.clients.messages import Json
from holdwire.doors.proxy.rewrite.anthropic import AnthropicRewriter
from holdwire.doors.proxy.rewrite.base import Rewriter
from holdwire.doors.proxy.rewrite.chat import ChatRewriter
from holdwire.doors.proxy.rewrite.gemini import GeminiRewriter
from holdwire.doors.proxy.rewrite.ollama import OllamaRewriter
from holdwire.doors.proxy.rewrite.responses import ResponsesRewriter


class ApiRoute(NamedTuple):
    """`history` routes may repeat earlier calls. `other` routes should carry none. Both are watched."""

    kind: Literal["generate", "retrieve", "history", "refused", "download", "other"]
    rewriter: type[Rewriter] = ChatRewriter
    system: str = ""  # the request's field for the system prompt, if it is not a message
    link: str = ""  # the id of the reply that is retrieved
    restate: Callable[[Json], native.Restated] | None = None  # for requests that `messages` cannot read
    streams: bool = False  # unless the request says otherwise


_GEMINI = ApiRoute("generate", GeminiRewriter, "systemInstruction", restate=native.gemini)
_OLLAMA = ApiRoute("generate", OllamaRewriter, "messages", restate=native.ollama, streams=True)

# What the vendors serve besides models' replies. A route that is not known is refused, since a hosted agent's
# calls come in shapes of its own, and its tools need not be offered in the request.
_WITHOUT_CALLS = (
    "models|embeddings|rerank|moderations|audio|images|videos|files|uploads|batches|vector_stores|containers"
    "|fine_tuning|skills|organizations?|tunedModels|fileSearchStores|operations"
    "|api/(generate|embed|tags|show|ps|version|create|copy|delete|pull|push|blobs|web_search|web_fetch)"
)
_GOOGLE_WITHOUT_CALLS = "(batch|asyncBatch)?EmbedContents?|predict(LongRunning)?|fetchPredictOperation"
# Matched at the end of `METHOD /path`, first match first, so that any prefix such as `/openai/v1` will do.
_ROUTES = (
    (r"POST .*/chat/completions", ApiRoute("generate")),
    (r"POST .*:generateContent", _GEMINI),
    (r"POST .*:streamGenerateContent", _GEMINI._replace(streams=True)),
    (r"POST .*/api/chat", _OLLAMA),
    (r".*/(threads|sessions|agents|environments|realtime)(/.*)?", ApiRoute("refused")),  # hosted agents
    (r"POST .*/messages", ApiRoute("generate", AnthropicRewriter, "system")),
    (r"POST .*/responses", ApiRoute("generate", ResponsesRewriter, "instructions")),
    (
        r".*/(count_tokens|input_tokens|responses/compact|input_items|conversations(/.*)?)",
        ApiRoute("history"),
    ),
    (r"GET .*/responses/(?P<id>[^/]+)", ApiRoute("retrieve", ResponsesRewriter)),
    (r"POST .*/responses/(?P<id>[^/]+)/cancel", ApiRoute("retrieve", ResponsesRewriter)),
    (r"GET .*/chat/completions/(?P<id>[^/]+)", ApiRoute("retrieve")),
    (r".*/messages/batches/[^/]+/results|POST .*/messages/batches", ApiRoute("refused")),
    (r".*(:(count|compute)Tokens|/cachedContents(/[^/]+)?)", _GEMINI._replace(kind="history")),
    (rf"POST .*:({_GOOGLE_WITHOUT_CALLS})", _GEMINI._replace(kind="other")),
    (r".*(GenerateContent|rawPredict)|POST .*models/[^/]+:\w+", _GEMINI._replace(kind="refused")),
    (r".*/(api|v2)/chat", ApiRoute("refused")),
    (r".*/(converse(-stream)?|invoke(-with-response-stream)?)", ApiRoute("refused")),
    (r"GET .*/files/[^/]+/content", ApiRoute("download")),  # a stored file may be full of examples of calls
    (rf".*/({_WITHOUT_CALLS})(/.*)?|.*/(completions|health|api/hello)|(GET|HEAD) /(v1)?", ApiRoute("other")),
    (r"(HEAD|OPTIONS) .*|(DELETE .*/responses|.*/chat/completions)/[^/]+(/messages)?", ApiRoute("other")),
)
_COMPILED = [(re.compile(pattern, re.IGNORECASE | re.DOTALL), route) for pattern, route in _ROUTES]


@lru_cache(maxsize=256)
def route(method: str, path: str) -> ApiRoute:
    """`path` is decoded. Servers forgive doubled slashes, letter case and parameters, so this does too."""
    segments = [segment.partition(";")[0] for segment in path.split("/") if segment not in ("", ".")]
    if ".." in segments:
        return ApiRoute("refused")
    for pattern, found in _COMPILED:
        if match := pattern.fullmatch(f"{method} /{'/'.join(segments)}"):
            return found._replace(link=match.groupdict().get("id") or "")
    return ApiRoute("refused")
