"""What protects each grave tool and argument: a guarantee, a heuristic, or nothing."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Literal

from msgspec import Struct

from holdwire.analysis import tools
from holdwire.analysis.tools import roles
from holdwire.model import Decided, Definition, Record, ToolSpec
from holdwire.policy import rows, usage
from holdwire.policy.bindings import in_words
from holdwire.policy.compile import Policy
from holdwire.policy.patterns import is_glob
from holdwire.policy.schema import many, shown
from holdwire.policy.stateful import CapRule, GraphRule, RequirementRule

Status = Literal["guaranteed", "heuristic", "open"]
_UNAIMED = ("", "content", "amount", "setting", "auth", "handle")


class Covered(Struct, frozen=True):
    agent: str
    tool: str
    argument: str  # empty for the call as a whole
    status: Status
    rule: str
    sentence: str


def coverage(
    policy: Policy, records: Iterable[Record], schemas: Mapping[str, dict[str, Any]]
) -> list[Covered]:
    """For the tools that the policy names, that `schemas` define, and that the latest records called."""
    known: dict[str, dict[str, set[str]]] = {}
    for layer in policy.layers:
        for agent, entry in layer.document.bindings.items():
            known.setdefault(agent, {}).update({name: set(tool.args) for name, tool in entry.tools.items()})
    grave: set[str] = set()
    for record in islice(records, usage.MAX_RECORDS):
        if isinstance(record, Decided) and (spec := (facts := record.facts).spec):
            paths = known.setdefault(facts.agent, {}).setdefault(facts.tool, set())
            paths.update(path for row in rows.of_arguments(facts.args) for path in row.own)
            grave.update([facts.tool] if spec.stake == "grave" else [])
    found: list[Covered] = []
    for agent, used in sorted((known or {"*": {}}).items()):
        declared = (name for name in policy.document.tools if not is_glob(name))
        for tool in sorted({*used, *schemas, *declared}):
            schema = schemas.get(tool)
            about = tools.spec(tool, Definition(schema=schema) if schema else None, policy.declaration(tool))
            is_bound = any(entry.of_tool(tool) for entry, _ in policy.bindings_of(agent))
            if about.stake == "grave" or tool in grave or (is_bound and about.stake != "none"):
                paths = used.get(tool, set())
                paths |= set((schema or {}).get("properties", ())) - {path.split(".")[0] for path in paths}
                found += (Covered(agent, tool, *each) for each in _of_tool(policy, agent, tool, about, paths))
    return found


def _of_tool(
    policy: Policy, agent: str, tool: str, spec: ToolSpec, paths: set[str]
) -> Iterator[tuple[str, Status, str, str]]:
    def is_on(id: str) -> bool:
        """An override that lifts a rule for some of the tool's calls ends the guarantee for all."""
        rule = next((rule for rule in policy.rules if rule.spec.id == id), None)
        allowing = (o for o in rule.overrides if o.spec.verdict == "allow") if rule else ()
        return rule is not None and not any(override.matcher.names(agent, tool) for override in allowing)

    entries = [entry for entry, _ in policy.bindings_of(agent)]
    closed = [entry for entry in entries if entry.closed and is_on("binding.unlisted")]
    if any(tool.lower() not in entry.tools for entry in closed):
        yield "", "guaranteed", "binding.unlisted", "It is not listed, so it never runs unapproved."
        return
    bound = [each for entry in entries for each in entry.of_tool(tool)]
    for each in bound if is_on("binding.needs") else ():
        for record in each.needs:
            waiver = each.waived.get(record.name)
            unless = f", unless {in_words(waiver)}" if waiver else ""
            yield "", "guaranteed", "binding.needs", _with_proviso(f"It needs {record}{unless}.")
    for rule in policy.stateful:
        if isinstance(rule, GraphRule) or not rule.matcher.given.keys() <= {"agent", "tool"}:
            continue
        if rule.matcher.names(agent, tool):
            yield "", "guaranteed", rule.spec.id, _limit(rule)
    for path in sorted(paths):
        said = [each.args[path] for each in bound if path in each.args]
        limits = [str(allowed) for allowed in said if "any" not in allowed.words]
        leaves = roles.leaves({path: "x"}, spec, policy.declaration(tool).targets)
        if limits and is_on("binding.argument"):
            sentence = _with_proviso(f"It must be {', and '.join(limits)}.")
            yield path, "guaranteed", "binding.argument", sentence
        elif closed and not any(f"{path}.".startswith(f"{name}.") for each in bound for name in each.args):
            sentence = "It is not listed, so a call that has it is stopped."
            yield path, "guaranteed", "binding.unlisted", sentence
        elif any(role not in _UNAIMED for _, role, _ in leaves) and is_on("flow.unvouched-target"):
            yield path, "heuristic", "flow.*", "A value is held if untrusted text seems to have chosen it."
        else:
            yield path, "open", "", "No binding limits its value."
    if not paths and not bound:
        yield "", "open", "", "It has no binding, and its arguments are not known."


def _with_proviso(sentence: str) -> str:
    """Nothing tells a row of text from one that a line break in another row's cell began."""
    proviso = " This holds if that tool returns JSON, or escapes an outsider's line breaks."
    return sentence + proviso if "`rows." in sentence else sentence


def _limit(rule: CapRule | RequirementRule) -> str:
    if isinstance(rule, RequirementRule):
        return f"It needs an earlier call of {' and '.join(f'`{name}`' for name in many(rule.spec.after))}."
    cap = rule.spec
    what = f"`{cap.sum}` adds up to" if cap.sum else "The number of calls is"
    each = f" for each {' and '.join(f'`{key}`' for key in many(cap.per))}" if cap.per else ""
    span = {"": "in a session", "ever": "in all"}.get(cap.within, f"within {cap.within}")
    return f"{what} at most {shown(cap.max)}{each} {span}."
