"""What any tool that is neither a shell nor an editor does.

`specs.py` works out one `ToolSpec` for each tool, from the policy, a pack, its definition or its name.
For each call, `roles.py` finds what the arguments hold, `narrowing.py` what they say about the effect, and
`effects.py` turns both into effects and targets. All words are in `data/`.
"""

import posixpath
from functools import lru_cache

from msgspec.structs import replace

from holdwire.analysis.tools import effects, names, narrowing, roles
from holdwire.analysis.tools.general import command_lines
from holdwire.analysis.tools.pages import snapshot
from holdwire.analysis.tools.roles import Leaf, aims
from holdwire.analysis.tools.specs import spec
from holdwire.analysis.tools.words import NOUNS
from holdwire.model import Analysis, EffectKind, ToolSpec

__all__ = [
    "Leaf", "aims", "analyse", "command_lines", "confirms", "leaves", "may_only_run", "plain",
    "snapshot", "spec", "spec_of",
]  # fmt: skip

_DISPATCHER = "call_mcp_tool"  # Antigravity calls every MCP tool through this one
_EDITS: tuple[EffectKind, ...] = ("delete", "write", "read")


def spec_of(a: Analysis) -> ToolSpec:
    """The spec of the call's tool, before its arguments are read."""
    tool = a.call.tool
    if a.definition and (coded := a.definition.declared):
        # The policy outranks the application's code, and the targets of both count.
        targets = {**(coded.targets or {}), **(a.declaration.targets or {})}
        over = a.declaration if a.declaration.effect else coded
        stake = a.declaration.stake or over.stake
        a.declaration = replace(a.declaration, effect=over.effect, stake=stake, targets=targets)
    if tool == _DISPATCHER and type(inner := a.call.args.get("ToolName")) is str:
        server = a.call.args.get("ServerName")
        tool = f"mcp__{server}__{inner}" if server and type(server) is str else f"MCP:{inner}"
    found = spec(tool, a.definition, a.declaration)
    # An application's own `SendMessage` only shares its name with a client's step.
    return replace(found, inside=False) if found.inside and not a.by_client else found


def leaves(a: Analysis) -> list[Leaf]:
    """Each string, number and boolean in the arguments, as text, with its argument's name and role."""
    return roles.leaves(a.call.args, a.spec, a.declaration.targets)


def analyse(a: Analysis) -> list[str]:
    """Narrow `a.spec` to this call, and add the call's effects. Returns the paths that it saves to."""
    before, args, declared = a.spec, a.call.args, a.declaration.targets
    flat = None if declared else roles.flat_leaves(args, before)
    found = flat or roles.leaves(args, before, declared)
    a.spec, derived, others = narrowing.narrow(a, found, flat=bool(flat))
    if a.spec is not before and (a.spec.effect != before.effect or a.spec.nouns is not before.nouns):
        found = leaves(a)  # a role depends on what the call does
    effects.add(a, found, derived, others)
    return [value for _, held, value in found if held == "output" and value]


def may_only_run(a: Analysis) -> bool:
    """Whether the tool's spec leaves it open that running its `command` is all that it does."""
    found = a.spec
    program = len(found.nouns - NOUNS["generic"]) < 2 and not found.verb and found.source != "policy"
    return found.effect == "execute" or program


def confirms(a: Analysis) -> bool:
    """Whether a tool that may be named for something grave is given a one-time code, and nothing else."""
    match leaves(a):
        case [(_, "auth", value)] if value.isdigit():
            return names.confirms(a.spec.verb, {"code"})
    return False


def plain(a: Analysis, *, runs: bool) -> ToolSpec:
    """The spec of a shell's or an editor's call, whose effects say the rest."""
    kinds, remembers = set(), False
    for effect in a.facts.effects:
        kinds.add(effect.kind)
        for target in effect.targets if effect.kind == "write" else ():
            remembers = remembers or posixpath.basename(target.value).lower() in NOUNS["instruction_files"]
    kind = "execute" if runs else next((kind for kind in _EDITS if kind in kinds), "read")
    return _plain(a.spec, kind, remembers, a.declaration.private)


@lru_cache(maxsize=1024)
def _plain(found: ToolSpec, effect: EffectKind, remembers: bool, private: bool) -> ToolSpec:
    stake = "none" if effect == "read" else "own"
    return replace(
        found, effect=effect, stake=stake, step=False, private=private, result="document", remembers=remembers
    )
