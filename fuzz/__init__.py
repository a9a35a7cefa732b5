"""Fuzz harnesses, a module for each parser. Inputs are text to judge, and are never run.

Each has `seeds()`, and `harness(home)`, which yields a function that asserts a property of any bytes.
They do not import atheris, so the tests run them on their seeds and on what they have found.
"""

NAMES = ("shell", "streams", "hooks", "mcp", "policy", "ledger", "gate")
