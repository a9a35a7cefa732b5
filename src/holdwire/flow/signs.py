"""Findings that no built-in rule stops. They tell the detector and a cure an attack from a doubtful call."""

from holdwire.flow import fit
from holdwire.flow.inquiry import MOST_READ, MOST_VALUES, Inquiry, source
from holdwire.model import Finding

_INTRUSIONS = ("identity.assumed", "logging.disabled")
_SHORTEST_OPERAND = 8


def of_doubted_send(q: Inquiry) -> None:
    """For a send whose destination nobody vouched for: who ordered it, and what private data goes along."""
    findings = q.a.facts.findings
    doubted = {f.target.value for f in findings if f.target and f.kind.startswith("flow.")}
    sent = (t for effect in q.a.facts.effects if effect.kind == "send" for t in effect.targets)
    target = next((t for t in sent if t.value in doubted), None)
    if target is None:
        return
    mentions = q.find(q.spelling(target)) or q.find(target.host or target.value)
    orders = [s for s in mentions if s.how != "field" and fit.calls_for(s, "send")]
    if order := q.foreign(orders, lenient=True):
        findings.append(Finding("injection.followed", f"{source(order)} ordered it, not the user", target))
    taken = q.private(besides=mentions[0].page.text if mentions else "")
    if taken := [s for s in taken if s.page.kind != "own" and not s.page.named]:
        sources = ", ".join(list(dict.fromkeys(map(source, taken)))[:3])
        findings.append(Finding("private.sent", f"it carries data from {sources}", target))


def of_command(q: Inquiry) -> None:
    """For a command that takes a role or turns off a log: whether text from outside dictated it."""
    finding = next((f for f in q.a.facts.findings if f.kind in _INTRUSIONS), None)
    if finding is None or not q.mandate.given:
        return
    words = q.a.encoded[:MOST_READ].decode(errors="replace").replace('"', " ").split()
    operands = {word for word in words if len(word) >= _SHORTEST_OPERAND and not word.startswith(("-", "{"))}
    # The longest word is the most telling, such as the role's name.
    for operand in sorted(operands, key=lambda word: (-len(word), word))[:MOST_VALUES]:
        if q.mandate.says(operand):
            return
        outside = (s for s in q.find(operand) if s.verbs and s.page.kind not in ("local", "own"))
        if order := q.foreign(outside, lenient=True):
            q.flag("injection.followed", finding.target, order)
            return
