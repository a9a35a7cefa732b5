"""Approving a held call for good: the narrowest policy change that would have let it run."""

from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from holdwire import ledger
from holdwire.errors import HoldwireError
from holdwire.model import Decided, Facts
from holdwire.plain import operative
from holdwire.policy import parse
from holdwire.policy.edit import allow_always, is_local
from holdwire.policy.files import edit_file
from holdwire.policy.reader import read_text
from holdwire.state import Control, versions
from holdwire.state.holds import Hold


class Exemption(NamedTuple):
    path: Path
    before: str
    after: str
    allows: str  # in words

    def diff(self) -> str:
        return versions.diff(self.before, self.after, str(self.path))


def propose(control: Control, hold: Hold) -> Exemption:
    """The change, for a person to review. Nothing is applied."""
    entry = ledger.find(control.home, hold.id)
    if not (entry and isinstance(record := entry.record, Decided)):
        raise HoldwireError(f"call `{hold.id}` is not in the ledger", help="approve it once instead")
    if (record.facts.agent, record.facts.tool, record.rule) != (
        hold.agent,
        hold.decision.tool,
        hold.decision.rule,
    ):
        raise HoldwireError(
            f"the ledger's call `{hold.id}` is not the held one", help="approve it once instead"
        )
    path = Path(hold.policy_file) if hold.policy_file else control.versions.path
    before = read_text(path) if hold.policy_file else control.versions.text()
    if record.cut:
        raise HoldwireError(
            "this call is too long to be written into a policy", help="approve it once instead"
        )
    facts = replace(record.facts, cwd=record.cwd)
    after = allow_always(before, facts)
    if after == before or hold.decision.rule not in {rule.spec.id for rule in parse(after).rules}:
        raise HoldwireError(
            f"no change to `{path}` lifts the rule `{hold.decision.rule}`",
            help="approve the call once instead",
        )
    return Exemption(path, before, after, _in_words(facts, hold.decision.rule))


def _in_words(facts: Facts, rule: str) -> str:
    args = msgspec.json.encode(operative(facts.args)).decode()
    where = f" in `{facts.cwd}`" if is_local(facts) and facts.cwd else ""
    return (
        f"From now on `{facts.agent}` may call `{facts.tool}` with exactly {args}{where}, in any session and"
        f" any number of times, without being held by `{rule}`. Any other call is judged as before."
    )


def approve(control: Control, id: str, by: str, note: str = "") -> Exemption:
    """Approve a hold and apply its change, both or neither. For a call that has run, only the change."""
    with control.database.transaction():  # so that two such changes do not undo each other
        change = propose(control, hold := control.holds.get(id))
        if hold.state in ("pending", "rejected"):  # any other has run, or may be tried again
            control.holds.answer(hold.id, True, by, note, always=True)
        if hold.policy_file:
            control.act("policy.edit", by, hold.policy_file, call=hold.id)
            edit_file(control.home, change.path, lambda _: change.after)
        else:
            control.versions.apply(change.after, by, f"always allow calls like {hold.id}")
    return change
