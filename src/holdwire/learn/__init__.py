"""Learning a policy from honest sessions. It needs no model, and the same sessions give the same text.

recordings ─ evidence ─▶ calls with their past ─ arguments, records ─▶ draft ─▶ YAML with its evidence
"""

import glob
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from holdwire import home
from holdwire.core import history
from holdwire.core.guard import Guard
from holdwire.doors.replay.play import play
from holdwire.doors.replay.transcripts import CallStep, PromptStep, Recording
from holdwire.errors import HoldwireError
from holdwire.learn.draft import ANY, CAUTION, Draft
from holdwire.learn.draft import draft as drafted
from holdwire.policy import edit, parse
from holdwire.policy.compile import EMPTY, built_in
from holdwire.policy.decide import ALSO
from holdwire.policy.edit import on_one_line
from holdwire.policy.patterns import Names
from holdwire.policy.schema import Cap, many
from holdwire.text import counted

_KEPT = ("binding.", "secret", "decoy", "hosts.")
_TRIED = 200  # sessions that are played through a guard, to see which built-in rules hold honest calls


def from_ledger(folder: Path, agent: str = "*") -> list[Recording]:
    """The sessions that observe mode kept, but for those with a call that was denied or rejected."""
    recordings = []
    for calls in history.sessions(folder, Names([agent]).__contains__):
        denied = any("deny" in (call.decided.would or call.decided.verdict, call.answer) for call in calls)
        if not denied and all(call.before for call in calls):
            steps: list[PromptStep | CallStep] = []
            for call in calls:
                facts = call.decided.facts
                steps += [PromptStep(text, role) for role, text in (call.before or history.Kept()).prompts]
                steps.append(CallStep(facts.tool, facts.args, "\n".join(call.results)))
            recordings.append(Recording(steps, cwd=facts.cwd, agent=facts.agent, context=facts.context))
    return recordings


def by_agent(recordings: Sequence[Recording]) -> dict[str, list[Recording]]:
    """By a glob on the agent's name. Agents that have a session or two each are taken for one."""
    groups = defaultdict(list)
    for recording in recordings:
        groups[glob.escape(recording.agent) if isinstance(recording.agent, str) else "*"].append(recording)
    if "*" in groups or "" in groups or max(map(len, groups.values()), default=0) < CAUTION[0]:
        return {"*": list(recordings)}
    return dict(sorted(groups.items()))


def learn(groups: Mapping[str, Sequence[Recording]], base: str = EMPTY) -> str:
    """The policy `base`, with bindings and caps for each group of sessions."""
    steps = (step for group in groups.values() for recording in group for step in recording.steps)
    if not any(isinstance(step, CallStep) for step in steps):
        help = "name files of recorded sessions, or run the agent in observe mode first"
        raise HoldwireError("there is no call to learn from", help)
    drafts = {agent: drafted(recordings) for agent, recordings in groups.items()}
    text = base
    for agent, draft in drafts.items():
        text = edit.put_block(text, "bindings", agent, list(_bindings(agent, draft)))
        for cap in draft.caps:
            text = _with_cap(text, agent, cap, draft.calls[str(cap.tool)])
    for agent, recordings in groups.items():
        for (rule, tool), count in sorted(_held(text, recordings).items()):
            tried = counted(min(len(recordings), _TRIED), "session")
            note = f"loosens the policy: the rule held calls in {count} of {tried}"
            override = {"rule": rule, "tool": glob.escape(tool), **_scope(agent), "verdict": "allow"}
            text = edit.append(text, ("overrides",), override, note)
    return text


def _with_cap(text: str, agent: str, cap: Cap, calls: int) -> str:
    """Unless the policy has a cap on the same things already."""
    taken = {each.id.lower(): each for each in parse(text).document.caps}
    if any((each.tool, each.per, each.agent or "*") == (cap.tool, cap.per, agent) for each in taken.values()):
        return text
    id = f"{cap.id}-{len(taken)}" if cap.id.lower() in taken else cap.id
    said = {"id": id, **_scope(agent), "tool": cap.tool} | msgspec.to_builtins(cap) | {"id": id}
    said["max"] = cap.max if cap.sum else 1
    return edit.append(text, ("caps",), said, f"{calls:,} of {counted(calls, 'call')}, in each session")


def _scope(agent: str) -> dict[str, str]:
    return {} if agent == "*" else {"agent": agent}


def _bindings(agent: str, draft: Draft) -> Iterator[str]:
    def evidence(tool: str, name: str) -> str:
        return f"{draft.calls[tool] - draft.misses[tool, name]:,} of {counted(draft.calls[tool], 'call')}"

    yield f"{on_one_line(agent)}:  # learnt from {counted(draft.sessions, 'session')}"
    if draft.is_closed:
        yield f"  closed: true  # {counted(draft.calls.total(), 'call')} used only these tools and arguments"
    else:
        yield "  closed: false  # too little data: some tools were seen only once or twice"
    yield from ["  records:"] if draft.records else []
    for name, record in draft.records.items():
        given = {key: value for key, value in record.items() if value}
        yield f"    {on_one_line(name)}: {on_one_line(given)}"
    yield "  tools:" if draft.tools else "  tools: {}"
    for tool, said in draft.tools.items():
        is_empty = not (said["needs"] or said["args"])
        yield f"    {on_one_line(tool)}:{' {}' * is_empty}  # {counted(draft.calls[tool], 'call')}"
        if said["needs"]:
            worst = max(said["needs"], key=lambda name: draft.misses[tool, name])
            yield f"      needs: {on_one_line(said['needs'])}  # {evidence(tool, worst)}"
        if said["waived"]:
            yield f"      waived: {on_one_line(said['waived'])}  # only such calls did without it"
        yield from ["      args:"] if said["args"] else []
        for path, allowed in said["args"].items():
            open_ = "too little data" if (tool, path) in draft.thin else "no source explains every call"
            note = f"open: {open_}" if allowed == ANY else evidence(tool, path)
            yield f"        {on_one_line(path)}: {on_one_line(allowed)}  # {note}"


def _held(text: str, recordings: Sequence[Recording]) -> dict[tuple[str, str], int]:
    """The built-in rules that hold a tool's honest calls in several sessions, that may be lifted.

    Rules on secrets may not, nor those that the user's own overrides keep or tighten.
    """
    stricter = (each for each in parse(text).document.overrides if each.verdict != "allow")
    kept = Names(name for each in stricter for name in many(each.rule))
    holding = (rule.id for rule in built_in() if rule.verdict == "hold" and rule.source in ("policy", "flow"))
    rules = {id for id in holding if not id.startswith(_KEPT) and id not in kept}
    held = Counter[tuple[str, str]]()
    with home.scratch() as scratch:
        (file := Path(scratch) / "learnt.yaml").write_text(text, "utf-8")
        with Guard(file, home=scratch, judge=False) as guard:
            for recording in recordings[:: -(-len(recordings) // _TRIED)]:
                found = set()
                for step, decision, *_ in play(guard, recording):
                    also = [line.removeprefix(ALSO).partition(":")[0] for line in decision.evidence]
                    found |= {(rule, step.tool) for rule in (decision.rule, *also) if rule in rules}
                held.update(found)
    return {key: count for key, count in held.items() if count >= 2}
