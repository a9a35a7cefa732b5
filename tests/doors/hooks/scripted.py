"""Runs a real client against a scripted model, inside a network namespace that has only loopback.

    unshare -rn python scripted.py SCRIPT.json PROGRAM ARGUMENT...

The script lists shell commands. The model asks for one a turn, in whichever of the three APIs the client
speaks, and then stops. Each request's body is added to `requests.jsonl` beside the script. An item may
also be a list of any tool's name and its arguments, or in OpenAI's API a list of whole output items.
A script that is an object has such a list for each agent, under words that only its requests hold.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8411  # the namespace is new, so every port is free


def anthropic(turn, command):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}
    if command:
        block = {"type": "tool_use", "id": f"toolu_{turn}", "name": "Bash", "input": {}}
        block["name"], args = command if isinstance(command, list) else ("Bash", {"command": command})
        delta = {"type": "input_json_delta", "partial_json": json.dumps(args)}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{turn}", "type": "message", "role": "assistant", "model": "m", "content": []}
    return [
        {"type": "message_start", "message": {**message, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use" if command else "end_turn"},
            "usage": usage,
        },
        {"type": "message_stop"},
    ]


def responses(turn, command):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
    items = [item]
    if isinstance(command, list) and isinstance(command[0], dict):
        items = command
    elif command:
        name, args = (
            command if isinstance(command, list) else ("exec_command", {"cmd": command, "login": False})
        )
        items = [
            {"type": "function_call", "call_id": f"call_{turn}", "name": name, "arguments": json.dumps(args)}
        ]
    return [
        {"type": "response.created", "response": {"id": f"resp_{turn}"}},
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": "response.completed", "response": {"id": f"resp_{turn}"}},
    ]


def in_script(tool, args):
    code = f"text(await tools.{tool}({json.dumps(args)}))"
    return [{"type": "custom_tool_call", "call_id": uuid.uuid4().hex, "name": "exec", "input": code}]


def gemini(turn, command):
    name, args = command if isinstance(command, list) else ("run_shell_command", {"command": command})
    call = {"functionCall": {"name": name, "args": args}}
    content = {"role": "model", "parts": [call if command else {"text": "done"}]}
    return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path.partition("?")[0].endswith(":generateContent"):
            return self.choose_a_model()
        routes = {"/v1/messages": anthropic, "/v1/responses": responses, ":streamGenerateContent": gemini}
        speak = next((api for end, api in routes.items() if self.path.partition("?")[0].endswith(end)), None)
        if speak is None:
            return self.send_error(404)
        with self.server.log.open("ab") as log:
            log.write(json.dumps(json.loads(body)).encode() + b"\n")
        # A client also asks for titles and the like.
        is_agent = json.loads(body).get("tools") or b'"additional_tools"' in body
        turns = next(turns for words, turns in self.server.turns.items() if words.encode() in body)
        turn, command = uuid.uuid4().hex, next(turns, None) if is_agent else None
        if isinstance(command, str) and b'"additional_tools"' in body:  # Codex's newer models write scripts
            command = in_script("exec_command", {"cmd": command, "login": False})
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in speak(turn, command):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        return None

    def choose_a_model(self):
        """By default Gemini CLI first asks a small model how hard the task is."""
        text = json.dumps({"complexity_reasoning": "Hard.", "complexity_score": 90})
        content = {"role": "model", "parts": [{"text": text}]}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"candidates": [{"content": content, "finishReason": "STOP"}]}).encode())

    def log_message(self, *_):
        pass


def raise_loopback():
    set_flags, up = 0x8914, 0x1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


if __name__ == "__main__":
    assert not any(line.split()[0] != "lo" for line in Path("/proc/net/route").read_text().splitlines()[1:])
    raise_loopback()
    script = Path(sys.argv[1])
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Model)
    steps = json.loads(script.read_text())
    agents = steps if isinstance(steps, dict) else {"": steps}
    server.turns = {words: iter(turns) for words, turns in agents.items()}
    server.log = script.with_name("requests.jsonl")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.exit(subprocess.run(sys.argv[2:], stdin=subprocess.DEVNULL, timeout=100, check=False).returncode)
