"""Turning a request in plain words into rules that can only tighten. A person applies them, or nobody."""

import asyncio
import re
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from holdwire import policy
from holdwire.analysis import secrets
from holdwire.assist.investigator import Run
from holdwire.errors import HoldwireError
from holdwire.fleet import readonly, schema
from holdwire.fleet.backtest import Backtest, backtest
from holdwire.fleet.incidents import WrongState
from holdwire.model import EffectKind
from holdwire.policy import edit
from holdwire.policy.compare import loosenings
from holdwire.review.models import Models
from holdwire.review.prompts import Question, fence, opening, tidy
from holdwire.review.usage import Use
from holdwire.state import Control, versions

MAX_REQUEST = 2000
MOST_TOKENS = 3000
ATTEMPTS = 2
PREFIX = "copilot."  # of a drafted rule's id, so that its origin shows wherever it decides

_TOOLS = (
    "SELECT tool, arraySlice(JSONExtractKeys(any(args)), 1, 12) FROM calls WHERE NOT synthetic "
    f"AND time > (SELECT max(hour) FROM hours) - {schema.DAY} GROUP BY tool ORDER BY count() DESC"
)
TASK = """You write rules for a firewall that checks the tool calls of AI agents. Turn the user's request \
into the fewest rules that do it. A rule can only `hold` a call for a person's approval, or `deny` it. If \
the request is to allow or loosen something, give no rules.
A rule has `id` (a few words joined by hyphens), `verdict`, `tool` (a list of names or globs, or ["*"] for \
any) and `reason`. It may have these too, which must then all match. Leave out those that you do not need.
- agent: a list of names or globs
- effect: a list of read, write, delete, send, fetch, execute, install, pay, grant
- via: a list of programs in a shell command, such as "git push"
- host: a list of hosts, each with its subdomains
- path: a list of path globs
- when: a CEL condition on the arguments, such as "args.amount > 1000"
Answer with one JSON object and nothing else, for example:
{"rules": [{"id": "large-refund", "verdict": "hold", "tool": ["refund"], \
"reason": "large refunds need approval", "when": "args.amount > 500"}]}"""

Word = Annotated[str, Meta(max_length=200)]


class DraftRule(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A narrow part of the policy's language. It cannot allow, override, trust or quarantine."""

    id: Annotated[str, Meta(min_length=1, max_length=60)]
    verdict: Literal["hold", "deny"]
    tool: list[Word] | Word
    reason: Word = ""
    agent: list[Word] | Word = []
    effect: list[EffectKind] | EffectKind = []
    via: list[Word] | Word = []
    host: list[Word] | Word = []
    path: list[Word] | Word = []
    when: Annotated[str, Meta(max_length=500)] = ""


Rules = Annotated[list[DraftRule], Meta(max_length=10)]


class Drafted(Struct, frozen=True, forbid_unknown_fields=True):
    rules: Rules


class Draft(Struct, frozen=True):
    request: str
    rules: list[DraftRule]
    diff: str
    base: str  # names the policy that the diff is against
    author: str
    uses: list[Use]
    backtest: Backtest | None = None
    note: str = ""  # why there is no backtest


def tightened(text: str, rules: list[DraftRule]) -> str:
    """The policy with the rules added. Raises unless it compiles, and is proven to be no looser."""
    if not rules:
        raise HoldwireError("there is no rule in the draft", "ask for something to be held or denied")
    before, changed = policy.parse(text), text
    taken = {rule.spec.id.lower() for rule in before.rules}
    for rule in rules:
        given = msgspec.to_builtins(rule)
        keys = {key: value for key, value in given.items() if value and value not in ("*", ["*"])}
        if not keys.keys() - {"id", "verdict", "reason"}:
            raise HoldwireError(f"the rule `{tidy(rule.id, 60)}` would stop every call")
        if (encoded := msgspec.json.encode(keys)) != secrets.scrub(encoded):
            raise HoldwireError("a rule holds a secret")
        name = PREFIX + ("-".join(re.findall("[a-z0-9]+", rule.id.lower().removeprefix(PREFIX))) or "rule")
        names = (name, *(f"{name}-{number}" for number in range(2, len(taken) + 3)))
        keys["id"] = next(each for each in names if each not in taken)
        taken.add(keys["id"])
        changed = edit.add_rule(changed, **keys)
    if looser := loosenings(before, policy.parse(changed)):
        raise HoldwireError(f"the draft would loosen the policy: {'; '.join(looser)}")
    return changed


async def draft(control: Control, run: Run, models: Models, request: str) -> Draft:
    """A preview. The policy does not change."""
    if not 0 < len(request.strip()) <= MAX_REQUEST:
        raise HoldwireError(f"a request is text of 1 to {MAX_REQUEST:,} characters")
    request, text = secrets.redact(request.strip()), control.versions.text()
    if text != control.versions.in_force():
        raise HoldwireError("the policy file has an error, so no rule can be added to it", "mend it first")
    try:
        tools = (await run(readonly.query, _TOOLS, 60)).rows
    except HoldwireError:  # the backtest meets the same cause, and reports it
        tools = []
    known = {tidy(tool, 80): [tidy(name, 40) for name in names] for tool, names in tools}
    data = f"Tools in use, with their arguments:\n{fence(known)}\n\nThe user's request: {request}"
    uses: list[Use] = []
    for _ in range(ATTEMPTS):
        answer = await models.ask(Question(opening(TASK, data), MOST_TOKENS, Drafted))
        uses += answer.uses
        if answer.is_silence:
            raise HoldwireError(f"no model answered: {answer.problem}", "`holdwire model --try` tries each")
        try:
            if answer.value is None:
                raise HoldwireError(answer.problem)
            changed = await asyncio.to_thread(tightened, text, answer.value.rules)
            break
        except HoldwireError as error:
            fault = tidy(str(error), 400)
            data += f"\n\nYour last answer was refused:\n{fence({'answer': answer.value, 'fault': fault})}"
    else:
        raise HoldwireError(
            f"the model gave no usable draft: {fault}",
            "the copilot only adds holds and denials; say it another way, or edit the policy",
        )
    diff = versions.diff(text, changed)
    preview = Draft(request, answer.value.rules, diff, versions.base_of(text), f"model {answer.model}", uses)
    try:
        return replace(preview, backtest=await run(backtest, changed))
    except HoldwireError as error:
        return replace(preview, note=f"there is no backtest: {error.message}")


def apply(control: Control, rules: list[DraftRule], base: str, by: str) -> versions.Version:
    """Put a draft in force for a person who has seen it. It is checked again, as it has been outside."""
    with control.database.transaction():
        text = control.versions.text()
        if versions.base_of(text) != base:
            raise WrongState("the policy has changed since this draft", "draft it again")
        return control.versions.apply(tightened(text, rules), by, "drafted by a model")
