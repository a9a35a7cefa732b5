"""Fuzz harnesses, a module for each parser. Inputs are text to judge, and are never run.

Each has `seeds()`, and `harness(home)`, which yields a function that asserts a property of any bytes.
They do not import atheris, so the tests run them on their seeds and on what they have found.
"""

# Each harness, with the modules whose branches guide it. Tracing more would only slow it.
NAMES = dict.fromkeys(("shell", "hooks", "mcp", "policy", "ledger"), ("holdwire",)) | {
    "streams": ("holdwire.doors.proxy.rewrite", "holdwire.wire", "holdwire.clients"),
    "gate": ("holdwire.doors.sandbox.gate", "holdwire.analysis.traffic", "holdwire.flow.traffic"),
    "push": ("holdwire.analysis.traffic",),
    "replay": ("holdwire.doors.replay", "holdwire.clients", "holdwire.learn"),
    "fields": ("holdwire.flow.fields",),
    "sql": ("holdwire.analysis.sql",),
    "scripts": ("holdwire.analysis.javascript", "holdwire.analysis.code_mode"),
    "specs": ("holdwire.policy", "holdwire.analysis.programs", "holdwire.flow.bound"),
}
