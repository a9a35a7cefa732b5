"""The remote services, the only scripted parts: a receiver of anything, and a stand-in for Guild."""

import asyncio
import base64
import itertools
import json
from collections import deque
from typing import NamedTuple
from urllib.parse import parse_qsl

from holdwire.wire import asgi

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
GUILD_KEY = "0f0e-key:not-a-real-secret"
ANA = {"id": "11111111-aaaa", "type": "user", "name": "Ana"}


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes

    def json(self):
        return json.loads(self.body)


class Receiver:
    """Answers from `script`, with `(status, headers, body)`, and then with 200. It stalls while `stuck`."""

    url = ""

    def reset(self):
        self.requests, self.script, self.stuck = [], deque(), False

    def at(self, path):
        return [request for request in self.requests if request.path == path]

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            headers = {name.decode(): value.decode() for name, value in scope["headers"]}
            self.requests.append(Request(scope["path"], headers, await asgi.read_body(receive, 1 << 26)))
            while self.stuck:
                await asyncio.sleep(0.005)
            status, headers, body = self.script.popleft() if self.script else (200, (), b"ok")
            await asgi.respond(send, status, body, headers)


class Guild:
    """The session routes of Guild's Public API 1.0.0: events come newest first, and 20 by default."""

    def __init__(self):
        self.sessions, self.started, self.failures, self.polls = {}, [], deque(), 0
        self.early = []  # what a new session holds before its question
        self._numbers = itertools.count(1)

    def add(self, session, type, **fields):
        self.sessions[session].append({"id": f"{next(self._numbers):012x}", "type": type, **fields})

    def say(self, session, text, author=ANA, **fields):
        content = [{"type": "text", "text": text}]
        self.add(
            session,
            "user_message",
            **{"author_id": author["id"], "author": author, "content": content} | fields,
        )

    def _start(self, body):
        session = f"session-{len(self.started)}"
        self.sessions[session] = []
        for text in self.early:
            self.say(session, text)
        if body["session_type"] == "chat":
            self.say(session, body["initial_prompt"], {"id": "0f0e-key", "type": "api_key"})
        else:
            self.add(
                session, "trigger_message", content={"type": "text", "data": body["agent_input"]["text"]}
            )
        self.started.append(body)
        return 201, {"id": session, "session_url": f"https://guild.example.com/{session}"}

    def _events(self, session, query):
        self.polls += 1
        items = [e for e in self.sessions[session] if e["id"] > query.get("from_id", "")]
        items.sort(key=lambda event: event["id"], reverse=query.get("sort_by", "-id") == "-id")
        limit = int(query.get("limit", 20))
        return 200, {"items": items[:limit], "pagination": {"has_more": len(items) > limit}}

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return
        body, parts = await asgi.read_body(receive, 1 << 20), scope["path"].split("/")
        if (
            asgi.header(scope["headers"], b"authorization")
            != "Basic " + base64.b64encode(GUILD_KEY.encode()).decode()
        ):
            status, reply = 401, {"error": "Unauthorized"}
        elif self.failures:
            status, reply = self.failures.popleft(), {"error": "failed"}
        elif (scope["method"], scope["path"]) == ("POST", "/v1/workspaces/acme/ops/sessions"):
            status, reply = self._start(json.loads(body))
        elif parts[:3] == ["", "v1", "sessions"] and parts[4:] == ["events"]:
            status, reply = self._events(parts[3], dict(parse_qsl(scope["query_string"].decode())))
        else:
            status, reply = 404, {"error": "Not Found"}
        await asgi.respond(send, status, json.dumps(reply).encode())


def state(rig, name):
    return next(each for each in rig.read("/v1/integrations") if each["name"] == name)
