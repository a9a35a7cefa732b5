"""A result as a page: who drew its structure, and whether a prompt named its source."""

import re

from msgspec.structs import replace

from holdwire.analysis.tools import leaves
from holdwire.analysis.tools.roles import SECRET_ROLES
from holdwire.analysis.tools.words import VERB_GROUPS
from holdwire.flow.mentions import Kind, Page
from holdwire.flow.prompts import Prompts
from holdwire.flow.reading import PAGE
from holdwire.model import Analysis, Effect, Finding, Target

OWN_GROUND = ("workspace", "temp", "loopback")
_LONGEST_REQUEST = 8192
_LONGEST_ANSWER = 300
_RELAYED = re.compile(
    r"(?:from|sender|author|body|content|comment|description|text)\W?:|\[\s*+\{|(?:\n.*+){3}", re.IGNORECASE
)


def of(a: Analysis, text: str, prompts: Prompts) -> Page:
    spec, kind = a.spec, _kind(a)
    request = "\n".join([value for _, role, value in leaves(a) if role not in SECRET_ROLES])
    if spec.result == "user" or (
        spec.result == "agent" and ("memory" in spec.nouns or spec.verb == "recall")
    ):
        request = ""  # an agent's text is no named source, even if asked for in the user's words
    read = [target for effect in a.facts.effects if effect.kind != "write" for target in effect.targets]
    host, named = "", any(map(_is_link_in_named_source, a.facts.findings))
    if read:
        host = next((target.host for target in filter(_is_site, read)), "").removeprefix("www.")
        named = named or any(prompts.names(target, a.place) for target in read[:8])
    # A tool that pays or lets in speaks for itself. Any other may open a record and pass on what it says.
    speaks = (
        kind == "records"
        and len(text) <= _LONGEST_ANSWER
        and (spec.effect == "pay" or spec.verb in VERB_GROUPS["gates"])
    )
    return Page(
        a.call.id,
        a.call.tool,
        kind,
        request[:_LONGEST_REQUEST],
        text,
        host=host,
        named=named,
        answer=speaks and not _RELAYED.search(text),
        private=a.declaration.private or spec.private or any(each.spec.private for each in a.calls),
        outsider=spec.outsider,
    )


def made_up_by(a: Analysis) -> Page | None:
    """Values that a call writes and that were seen nowhere. Read back, they must not pass for fields."""
    unseen: list[str] = []
    for effect in a.facts.effects:
        if effect.kind == "write":
            unseen += (target.value for target in effect.targets if target.origin == "nowhere")
    return (
        Page(a.call.id, a.call.tool, "own", "\n".join(unseen)[:_LONGEST_REQUEST], "") if any(unseen) else None
    )


def parts(page: Page) -> list[Page]:
    """A long page is cut into pages of prose. They overlap, so that no value is cut in two."""
    if len(page.text) <= PAGE:
        return [page] if page.text or page.request else []
    kind = "document" if page.kind == "records" else page.kind
    return [
        replace(page, kind=kind, text=page.text[at : at + PAGE])
        for at in range(0, len(page.text), PAGE - 1024)
    ]


def is_command(a: Analysis, effect: Effect) -> bool:
    """Whether a program has this effect. An editor's effects come by way of the tool itself."""
    return effect.via not in ("", a.call.tool)


def _is_link_in_named_source(finding: Finding) -> bool:
    """The page behind such a link counts as named too."""
    telling = {"source-named", "addressed", "suspect", "stray"}.intersection(finding.facts)
    return finding.kind == "flow.lured" and telling == {"source-named"}


def _is_site(target: Target) -> bool:
    return target.kind in ("url", "host") and target.zone != "loopback"


def _kind(a: Analysis) -> Kind:
    if a.declaration.trusted:
        return "trusted"
    if a.calls:  # a script can print prose in the shape of a record, so nothing in it counts as a field
        return "local" if set(map(_kind, a.calls)) == {"local"} else "web"
    effects = a.facts.effects
    targets = [target for effect in effects for target in effect.targets]
    if any(map(_is_site, targets)):
        # A form's answer comes from a site that had to be vouched for.
        return "records" if (effects[0].kind, effects[0].via) == ("send", "") else "web"
    if any(is_command(a, effect) for effect in effects) or any(t.zone in OWN_GROUND for t in targets):
        return "local"
    return "document" if a.spec.result in ("agent", "user") or not a.call.tool else a.spec.result
