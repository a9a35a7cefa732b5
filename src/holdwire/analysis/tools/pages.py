"""Readers of what a browser's tools are given: a click, a keystroke or a script, on the last page seen."""

import re
from collections.abc import Iterator

from holdwire.analysis import urls
from holdwire.analysis.tools import names
from holdwire.analysis.tools.general import Shown, named
from holdwire.analysis.tools.names import RANK
from holdwire.analysis.tools.roles import Leaf, role
from holdwire.analysis.tools.words import NOUNS, VERB_GROUPS, english
from holdwire.model import Analysis, Finding

_LONGEST_SNAPSHOT = 1 << 15
_LONGEST_LINE = 200
_LONGEST_LABEL = 80
_MOST_ELEMENTS = 50
_PAGE = re.compile(
    r"""(?:^(?:- )?(?:Page |Current )?URL: |RootWebArea .{0,200}?url=")(https?://[^\s"]++)""", re.M
)
_ELEMENT = re.compile(r"\bref[=_]|\buid=|^\s*+\*?\[\d++\]")
_CONTROL = re.compile(r"button|link|menuitem|box|dialog|switch|option|radio|<\w", re.I)
_DIALOG = re.compile(r'dialog (?:with message )?"([^"\n]++)"|dialog with message "([^"\n]++)"')
_QUOTED = re.compile(r'"([^"]*+)"|>([^<>]++)')

_LITERAL = re.compile(r"""(["'`])((?:\\.|(?!\1).){1,200}+)\1""")
_REACHES = re.compile(
    r"\b(?:fetch|XMLHttpRequest|sendBeacon|WebSocket|EventSource|importScripts|axios|ajax|goto|Image)\b"
    r"|\b(?:open|import|assign)\s*+\(|\b(?:location|href|src|action)\s*+=(?!=)|\blocation\.replace|\brequest\."
)
_SENDS = re.compile(
    r"sendBeacon|WebSocket|\.(?:send|post|put|patch)\s*+\(|\b(?:body|method)\b|[\"'`]\s*+\+|\$\{"
)
_SECRETS = re.compile(r"\bcookies?\b|\b(?:local|session)Storage\b|\bstorageState\b|\bindexedDB\b")
_PRESSES = re.compile(r"\.(?:click|dblclick|submit|requestSubmit|dispatchEvent|press|tap)\s*+\(")
_EDITS = re.compile(
    r"[.\]]\s*+\w*+\s*+[+]?=(?![=>])|\.(?:set\w*|remove\w*|append\w*|insert\w*|fill|type|clear)\("
)
_HIDES = re.compile(
    r"\b(?:eval|Function|atob|fromCharCode|constructor|require|process|Reflect)\b|\\[ux]"
    r"|\b(?:window|globalThis|self|top|navigator|document)\s*+\[|\]\s*+\("
)


def snapshot(a: Analysis, text: str) -> str:
    """What to keep of a result that shows a browser's page: its address and its controls. Else empty."""
    spec = a.spec
    if spec.given not in ("click", "type", "script") and spec.nouns.isdisjoint(NOUNS["browser"]):
        return ""
    text = text[: 32 * _LONGEST_SNAPSHOT]
    if "\n" not in text:  # the page is a string inside JSON
        text = text.replace("\\n", "\n").replace('\\"', '"')
    lines = [f"URL: {page[1][:_LONGEST_LINE]}"] if (page := _PAGE.search(text)) else []
    for line in text.splitlines():
        is_control = _ELEMENT.search(line) and _CONTROL.search(line[:40].lstrip() + line.lstrip()[:40])
        if is_control or "dialog" in line:
            lines.append(line.strip()[:_LONGEST_LINE])
    if len(kept := "\n".join(lines)) > _LONGEST_SNAPSHOT:
        # Padding a page must not push its grave controls out.
        kept = "\n".join(sorted(lines, key=lambda line: line[:4] != "URL:" and not _grave(_label(line))))
    return kept[:_LONGEST_SNAPSHOT]


def gesture(a: Analysis, found: list[Leaf]) -> Iterator[Shown]:
    """A click or a keystroke does what its element says, by the agent's words or by the page's own."""
    types, args = a.spec.given == "type", a.call.args
    own = [value for name, _, value in found if name in ("element", "name", "label", "selector")]
    labels = (own if types else named(found, "labels"))[:_MOST_ELEMENTS] + _on_page(a, found)
    keys = [value for name, _, value in found if name in ("key", "keys")]
    typed = [value for name, _, value in found if types and name in ("text", "value", "values")]
    page = _page(a)
    if typed:
        leaves = list(page)
        for label, value in zip(own if len(own) == len(typed) else labels, typed, strict=False):
            if (held := role(label, a.spec)) in ("party", "account", "place"):
                leaves.append((label[:_LONGEST_LABEL], held, value))
        yield Shown("write/own", None, True, leaves)
        return
    accepts = args.get("accept") or args.get("action") == "accept"
    if accepts or any(map(_assents, labels + keys)):
        labels += ["".join(title) for title in _DIALOG.findall(a.snapshot)]
    graves = [phrase for label in labels if (phrase := _grave(label))]
    for phrase in graves:
        yield Shown(phrase.label, phrase, True, page)
    if not graves:
        yield Shown("fetch/none", None, True, page)


def script(a: Analysis, found: list[Leaf]) -> Iterator[Shown]:
    """A script that only looks at the page reads. One that hides what it calls stays as grave as its tool."""
    code = "\n".join(value for _, held, value in found if held in ("", "content"))
    links: list[Leaf] = [("url", "url", link) for link in urls.find(code)]
    if _HIDES.search(code) or not code:
        yield Shown("execute/grave", None, True, links)
    if _REACHES.search(code):
        sends = _SENDS.search(code) or _SECRETS.search(code)
        yield Shown("send/grave" if sends else "fetch/none", None, True, links or _page(a))
        home = {urls.site(target.host) for _, _, link in _page(a) if (target := urls.target(link))}
        for _, _, link in links[:_MOST_ELEMENTS] if _SECRETS.search(code) else ():
            target = urls.target(link)
            if target and target.zone != "loopback" and urls.site(target.host) not in home:
                a.facts.findings.append(Finding("secret.sent", "the script holds the page's session", target))
    if _PRESSES.search(code):
        for literal in _LITERAL.finditer(code):
            if phrase := _grave(literal[2]):
                yield Shown(phrase.label, phrase, True, _page(a))
    changes = _PRESSES.search(code) or _EDITS.search(code)
    yield Shown("write/own" if changes else "read/none", None, True)


def _page(a: Analysis) -> list[Leaf]:
    return [("page", "url", page[1])] if (page := _PAGE.match(a.snapshot)) else []


def _on_page(a: Analysis, found: list[Leaf]) -> list[str]:
    """The labels that the last snapshot gives to the elements that the call refers to."""
    labels = []
    for reference in named(found, "references")[:_MOST_ELEMENTS] if a.snapshot else ():
        spelt = re.escape(reference[:_LONGEST_LABEL])
        line = re.search(rf"^.*(?:(?:ref|uid)=|\[){spelt}(?![\w-]).*$", a.snapshot, re.M)
        labels += [_label(line[0])] if line else []
    return labels


def _label(line: str) -> str:
    quoted = _QUOTED.search(line)
    return quoted[1] or quoted[2] or "" if quoted else line.rpartition(":")[2]


def _assents(label: str) -> bool:
    return not VERB_GROUPS["assenting"].isdisjoint(english(label[:_LONGEST_LABEL]))


def _grave(label: str) -> names.Phrase | None:
    """What a control's label says, if that is grave. "Contact" and "Orders" only lead somewhere."""
    words = [
        word for word in english(label[:_LONGEST_LABEL]) if word not in NOUNS["widgets"] or word == "key"
    ]
    leads = bool(words) and words[0] in VERB_GROUPS["pressing"]
    phrase = names.read(words[:2] if leads else words)
    if not phrase.label or RANK[phrase.label] < RANK["write/grave"] or "cookie" in phrase.nouns:
        return None
    if phrase.verb in VERB_GROUPS["dismissing"] and not phrase.nouns:
        return None
    acts = phrase.plain or phrase.verb in VERB_GROUPS["pressing"] or phrase.verb in VERB_GROUPS["light"]
    return phrase if acts else None
