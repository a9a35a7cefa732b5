"""Policy: one YAML file over the built-in rules, compiled to an index, and the pure `decide`.

text ─ reader ─ shape ─ checks ─▶ Document ─ compile ─▶ Policy ─ decide ─▶ Ruling
"""

from holdwire.policy.compile import Policy, default, load, parse, with_repository
from holdwire.policy.decide import advance, decide, stops
from holdwire.policy.files import PolicyFiles
from holdwire.policy.lint import lint

__all__ = [
    "Policy",
    "PolicyFiles",
    "advance",
    "decide",
    "default",
    "lint",
    "load",
    "parse",
    "stops",
    "with_repository",
]
