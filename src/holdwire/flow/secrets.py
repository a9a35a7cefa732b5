"""Following secrets through a session: where each was read, which files it reached, and whether it leaves.

Reading only labels. A finding that stops a call arises when a secret, or a file that holds one, is part
of an outward effect, or when a decoy is used for anything but local files.
"""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from holdwire.analysis import secrets
from holdwire.analysis.decoys import DecoyIndex
from holdwire.analysis.secrets import UNSCANNED, About, Known, Secret, is_fixture, is_secret_file, scan
from holdwire.analysis.secrets.fields import password_boxes
from holdwire.analysis.secrets.files import is_distinct, values_in
from holdwire.analysis.secrets.formats import service_named
from holdwire.analysis.secrets.hiding import hide_passwords, named_passwords
from holdwire.analysis.secrets.known import SHORTEST, Mark
from holdwire.analysis.secrets.scanner import decoded, search
from holdwire.flow import bait, copies, entered, leaving, printed, pushed
from holdwire.flow.contents import Contents
from holdwire.flow.labels import TOO_MUCH, Labels, Load, carried, gravest, held
from holdwire.model import Analysis, Effect, Finding, Payload, Result
from holdwire.runtime.recent import Recent

MOST_VALUES = 2000
MOST_PER_CALL = 20  # secrets judged in one payload, beyond which it counts as unscanned
_READ_BYTES = 1 << 21  # of a result, to learn values from
_INDEX = "/.git/index"
_MOST_STOPPED = 32  # calls whose passwords are kept in memory, in case their hold is filed later
_PASSWORD = About("password", sure=False)
_NONE = Labels()


class _View:
    """What one call's payloads are looked up in. Each part is made when it is first needed."""

    def __init__(self, a: Analysis, known: tuple[Known, ...], key: bytes, labels: Labels) -> None:
        self._a, self._known, self._key = a, known, key
        self.labels = labels  # of what the call itself writes

    @cached_property
    def contents(self) -> Contents:
        return Contents(self._a.place, self._known, self._key)

    @cached_property
    def copies(self) -> Labels:
        return copies.load(self._a.place.state, self._key)

    @cached_property
    def sends(self) -> bool:
        return any(each.carriers and leaving.is_outward(each.effect) for each in self._a.payloads)


class SecretTrail:
    """The part of a session's memory that knows its secrets, by keyed fingerprint only."""

    __slots__ = (
        "_boxes", "_decoys", "_entered", "_keep", "_key", "_labels", "_overflowed", "_planned", "_seen",
        "_stopped", "_values",
    )  # fmt: skip

    def __init__(
        self, keep: Callable[[Any], None] | None, key: bytes, decoys: Callable[[], DecoyIndex]
    ) -> None:
        self._keep, self._key, self._decoys = keep, key, decoys
        self._values: Known | None = None
        self._labels = _NONE
        self._seen = False
        self._overflowed = False  # it read more secret values than it can remember
        self._boxes: frozenset[str] = frozenset()  # the password boxes of the page last seen
        self._entered: tuple[Known, ...] = ()  # the passwords of the last traced call, however weak
        # And of earlier ones, by a hash of their arguments.
        self._stopped: Recent[int, tuple[Known, ...]] = Recent(_MOST_STOPPED)
        self._planned: tuple[str, Labels] = ("", _NONE)  # what the last traced call would label

    @property
    def has_read(self) -> bool:
        """Whether the agent has been shown a secret."""
        return self._seen

    def known(self) -> tuple[Known, ...]:
        """The decoys and the values that this session saw, for `scan`."""
        decoys = self._decoys().known
        return (*decoys, self._values, *self._entered) if self._values else decoys + self._entered

    def scan(self, data: bytes) -> list[Secret]:
        """The secrets, decoys and seen values in `data`, with their places."""
        return scan(data, self.known())

    def redact(self, text: str) -> str:
        return secrets.redact(text, self.known())

    def redact_secrets(self, text: str) -> str:
        """`redact` for the session's encrypted memory, which needs card numbers to trace a payment."""
        return secrets.redact(text, self.known(), cards=False)

    def scrub(self, json: bytes) -> bytes:
        return secrets.scrub(json, self.known() + self._stopped.get(hash(json), ()))

    # Before a call

    def trace(self, a: Analysis) -> None:
        facts = a.facts
        if self._seen:
            facts.labels.append("secret")
        for effect in facts.effects:
            if effect.kind == "read":
                for target in effect.targets:
                    if target.kind in ("path", "name") and (load := self._read(a, target.value)):
                        kind = "decoy.read" if load.about.decoy else "secret.read"
                        facts.findings.append(Finding(kind, f"it reads {load}", target))
        self._entered = ()
        spelt = self.scan(a.encoded)
        findings, labels = self._follow(a, spelt)
        self._planned = a.call.id, labels
        if spelt:
            if not any(each.kind == "decoy.sent" for each in findings):
                findings += bait.spelt(a, _most(spelt))
            findings += _in_bare_targets(a, _most(spelt))
            if verb := printed.encoder(a):
                findings.append(Finding("secret.encoded", f"{Load(spelt[0].about)} is encoded by `{verb}`"))
            self._hide_in_hosts(a, spelt)
        if passwords := entered.passwords(a, self._boxes):
            self._hide_entered(a, passwords)
        if findings:
            distinct = {(f.kind, f.detail, f.target and astuple(f.target)): f for f in findings}
            facts.findings += distinct.values()

    def _read(self, a: Analysis, path: str) -> Load | None:
        index = self._decoys()
        labelled = self._labels.loads and any(self._labels.of(path))
        if labelled or path.startswith("env:") or path in index.places or is_secret_file(path):
            load = gravest(carried(path, a.place, (self._labels,), index))
            return load if load and not load.doubt else None
        return None

    def _follow(self, a: Analysis, spelt: list[Secret]) -> tuple[list[Finding], Labels]:
        """Take the call's payloads in order, since one may write the file that the next one sends."""
        findings: list[Finding] = []
        labels, view = _NONE, None
        if (index := self._decoys()).places:
            labels = bait.sourced(a, index)
            findings += bait.pointed_at(a, index)
            findings += bait.logged_in(a, labels)
        for payload in a.payloads:
            effect = payload.effect
            if self._overflowed and leaving.is_outward(effect):
                findings += leaving.judge(a, effect, TOO_MUCH, "content", "")
            # Only a command can put together a text that its arguments do not spell.
            if not (spelt or payload.carriers or payload.auth_carriers or effect.via):
                continue
            view = view or _View(a, self.known(), self._key, labels)
            if leaving.is_outward(effect):
                for load, use, encoding in self._outward(a, payload, view, spelt):
                    findings += leaving.judge(a, effect, load, use, encoding)
                    if encoding and use == "content":
                        findings.append(Finding("secret.encoded", f"{load} is encoded by {encoding}"))
            elif leaving.is_local_write(effect) and (written := self._written(a, payload, view, spelt)):
                labels = view.labels = Labels() if labels is _NONE else labels
                how = ", ".join(dict.fromkeys(filter(None, (payload.encoding, effect.via or a.call.tool))))
                for path in _destinations(a, payload):
                    load = written.through(f"{path} ({how}; call {a.call.id})")
                    labels.put(path, gravest((load, *labels.of(path))))
                if payload.encoding and not written.doubt:
                    findings.append(Finding("secret.encoded", f"{written} is encoded by {payload.encoding}"))
        return findings, labels

    def _carried(
        self, a: Analysis, carriers: Iterable[str], via: str, view: _View, *, search: bool
    ) -> Iterator[Load]:
        """The gravest load of each carrier. With `search`, the disk is asked too."""
        place, index = a.place, self._decoys()
        for carrier in carriers:
            on_disk = place.live and not carrier.startswith("env:")
            labels = (view.labels, self._labels, view.copies) if on_disk else (view.labels, self._labels)
            contents = view.contents if on_disk and search else None
            if carrier.startswith("git:"):
                if carrier.startswith("git:staged") and not view.sends:  # a push will find it in the commit
                    continue
                loads = pushed.taken(carrier, place, labels, index, view.contents if on_disk else None)
                load = gravest(islice(loads, MOST_VALUES))
                load = load and replace(load, stale=True)
            elif via.startswith(("git", "gh ", "glab ")) and carrier.endswith(_INDEX):
                load = gravest(carried(carrier, place, labels, index))
                if load and load.stale and contents and carrier not in view.labels.loads:
                    again = f"git:all:{carrier.removesuffix(_INDEX)}"
                    load = gravest(pushed.taken(again, place, labels, index, contents))
            else:
                found = [*carried(carrier, place, labels, index)]
                if via != "git add":  # its carrier of the kind `git:` covers a folder
                    found += held(carrier, place, labels, index)
                    if contents and not (found and os.path.isdir(carrier)):
                        found[:0] = islice(contents.of(carrier), MOST_VALUES)
                load = gravest(found)
            if load:
                yield load

    def _spelt(self, text: str, spelt: list[Secret]) -> tuple[bytes, list[Secret]]:
        if not text:
            return b"", []
        if spelt and spelt[-1].about is UNSCANNED:  # a second try would end the same way
            return b"", [replace(secret, start=0, end=0) for secret in _most(spelt)]
        data = text.encode(errors="replace")
        return data, _most(self.scan(data))

    def _outward(
        self, a: Analysis, payload: Payload, view: _View, spelt: list[Secret]
    ) -> Iterator[tuple[Load, leaving.Use, str]]:
        effect = payload.effect
        text, content = self._spelt(payload.text, spelt)
        for secret in content:
            yield Load(secret.about), leaving.use_in_text(a, effect, text, secret), _layers(secret, payload)
        auth = self._spelt(payload.auth_text, spelt)[1]
        for secret in auth:
            yield Load(secret.about), leaving.use_in_auth(a, effect, secret), ""
        # What no payload accounts for: a secret in a host name, or in a key or stray argument of a tool.
        for secret in _most(spelt):
            judged = any(_is_same(secret, other) for other in (*content, *auth))
            if not judged and (not effect.via or _in_target(a, secret, effect)):
                yield Load(secret.about), "content", _layers(secret, payload)
        for is_auth, carriers in enumerate((payload.carriers, payload.auth_carriers)):
            for load in self._carried(a, carriers, effect.via, view, search=True):
                yield load, leaving.use_of_carrier(a, effect, load, auth=bool(is_auth)), payload.encoding

    def _written(self, a: Analysis, payload: Payload, view: _View, spelt: list[Secret]) -> Load | None:
        # A plain copy can be searched when it is sent, unless that happens before it exists.
        search = bool(payload.encoding) or view.sends
        loads = list(self._carried(a, payload.carriers, payload.effect.via, view, search=search))
        if not payload.effect.via.startswith("git"):
            loads = [replace(load, stale=False) for load in loads]
        if spelt or payload.effect.via:
            fixture = all(is_fixture(target.value, a.place.workspace) for target in payload.effect.targets)
            found = self._spelt(payload.text, spelt)[1]
            loads += [Load(secret.about) for secret in found if secret.about.source or not fixture]
        return gravest(loads)

    def _hide_entered(self, a: Analysis, passwords: list[bytes]) -> None:
        """Hide each in this call's records. One that honest text will not hold stays hidden in later ones."""
        for value in passwords[:MOST_PER_CALL]:
            if is_distinct(value) and not self.scan(value):
                self.learn(value, _PASSWORD)
        self._entered = self._stopped[hash(a.encoded)] = (self._as_known(passwords),)

    def _as_known(self, passwords: list[bytes]) -> Known:
        known = Known(self._key, fake=True)
        for value in passwords:
            known.add(known.marks(value), _PASSWORD)
        return known

    def _hide_in_hosts(self, a: Analysis, spelt: list[Secret]) -> None:
        """A host name is recorded in lower case, in which the secret would not be recognised."""
        hosts = [t.host.encode() for effect in a.facts.effects for t in effect.targets if t.host]
        for secret in spelt[:MOST_PER_CALL]:
            raw = _spelling(a, secret)
            for host in hosts[:MOST_PER_CALL]:
                for label in host.split(b".")[:-1]:
                    if raw and (raw in label or (label in raw and len(label) >= 2 * SHORTEST)):
                        self.learn(label, About(secret.kind))

    # After a call

    def without_passwords(self, a: Analysis, text: str) -> str:
        """Hide a call's passwords, however weak, in a text where no name shows what they are."""
        known = self._stopped.get(hash(a.encoded), ())
        if secrets.scrub(a.encoded) != a.encoded:
            named = [each.encode(errors="replace") for each in named_passwords(a.call.args) if len(each) > 3]
            known += (self._as_known(named[:MOST_VALUES]),)
        return hide_passwords(text, known) if known else text

    def ran(self, a: Analysis) -> None:
        id, labels = self._planned
        self._entered = ()
        if id != a.call.id:
            labels = self._follow(a, self.scan(a.encoded))[1]
        if self._labels.loads:
            self._revise(a)
        for carrier, load in labels.loads.items():
            earlier = self._labels.loads.get(carrier)
            if not earlier or load.weight > earlier.weight:
                self._label(carrier, load)
            # Any session finds a key by its format. Only a label tells that a file is a copy or an archive.
            if a.place.live and carrier[0] == "/" and "/.git/" not in carrier and _is_opaque(a, load):
                copies.note(a.place.state, self._key, carrier, load)
        if a.facts.findings and any(each.kind in ("secret.read", "decoy.read") for each in a.facts.findings):
            self._see()

    def _revise(self, a: Analysis) -> None:
        """Only an editor's overwrite clears a label: an edit may miss, and a command might never run."""
        for effect in a.facts.effects:
            if effect.kind == "delete" or (effect.kind == "write" and effect.via in (a.call.tool, "sed")):
                for target in effect.targets:
                    own = self._labels.loads.get(target.value)
                    for path, load in [(target.value, own)] if own else [*self._labels.below(target.value)]:
                        if not load.stale:
                            self._label(path, replace(load, stale=True))
        if len(a.facts.effects) == 1 and len(a.payloads) == 1:
            payload = a.payloads[0]
            if payload.whole and leaving.is_local_write(payload.effect) and payload.effect.via == a.call.tool:
                for target in payload.effect.targets:
                    if target.value in self._labels.loads:
                        self._label(target.value, None)
                        copies.note(a.place.state, self._key, target.value, None)

    def prompt(self, text: str, role: str) -> None:
        """A key in a prompt is followed like any other. A password there is only kept out of records."""
        data = text.encode(errors="replace")
        self._entered = ()
        for secret in search(data)[:MOST_PER_CALL]:
            if secret.about.sure and secret.about is not UNSCANNED:
                self._see()
            elif secret.kind != "card" and len(secret.value) >= SHORTEST and re.search(rb"\d", secret.value):
                self.learn(secret.value.rstrip(b".,"), secret.about)

    def observe(self, a: Analysis, result: Result) -> None:
        data = result.text.encode(errors="replace")
        self._entered = ()
        if b"textbox" in data or b"<input" in data:
            boxes = frozenset(islice(password_boxes(data[:_READ_BYTES]), MOST_PER_CALL))
            if boxes != self._boxes:
                self._note(["boxes", sorted(boxes)])
        source, name = printed.store(a)
        reads = [t.value for effect in a.facts.effects if effect.kind == "read" for t in effect.targets]
        if source:
            if len(data) > _READ_BYTES:
                self._note(["overflowed"])
            for text in (data[:_READ_BYTES], *decoded(data[:_READ_BYTES])):
                self.learn_file(text, source, name)
            only = reads[0] if len(reads) == 1 and not name else ""
            if is_secret_file(only) and only not in self._labels.loads:
                self._label(only, Load(About("file", source=only)))
        else:
            for path, line in islice(printed.search_hits(a, data[:_READ_BYTES]), MOST_VALUES):
                self.learn_file(line, path, "")
        if not a.payloads and any(each.kind == "secret.encoded" for each in a.facts.findings):
            for secret in _most(self.scan(a.encoded))[:1]:
                about = replace(secret.about, source=secret.about.source or self._cite(a, a.call.tool))
                for word in printed.opaque(a, data):
                    if not self.scan(word):
                        self.learn(word, replace(about, service="", hosts=()))
        if reads and all(is_fixture(path, a.place.workspace) for path in reads):
            return
        found = search(data, self.known())
        result.clean = not found
        for secret in secrets.sure(found)[: MOST_PER_CALL * 5] if found else ():
            if secret.about is not UNSCANNED:
                self._see()
                if not secret.about.source:
                    where = reads[0] if len(reads) == 1 else f"the result of {a.call.tool or 'a call'}"
                    hosts = () if source or secret.about.service else printed.issuers(a, data, secret)
                    cited = self._cite(a, source or where)
                    self.learn(secret.value, replace(secret.about, source=cited, hosts=hosts))

    def learn_file(self, data: bytes, source: str, variable: str = "", *, is_read: bool = True) -> None:
        for number, (name, value, host) in enumerate(dict.fromkeys(values_in(data))):
            if number >= MOST_VALUES and not scan(value):
                self._note(["overflowed"])
                break
            if number >= MOST_VALUES:
                continue
            name = name or variable
            found = scan(value, self._decoys().known)
            if any(secret.about.decoy for secret in found):
                continue
            about = found[0].about if found else About("secret", service=service_named(name))
            hosts = (host,) if host else ()
            if is_read:
                self._see()
            self.learn(value, About(about.kind, name, secrets.redact(source), about.service, hosts))

    def _cite(self, a: Analysis, where: str) -> str:
        return f"{self.redact(where[:500])} (call {a.call.id})"

    def learn(self, value: bytes, about: About) -> None:
        values = self._values or Known(self._key)
        earlier = values.entries.get(values.digest(value))
        if len(value) >= SHORTEST and (not earlier or about.sure > earlier[1].sure):
            marks = [list(msgspec.structs.astuple(mark)) for mark in values.marks(value)]
            self._note(["value", marks, msgspec.to_builtins(about)])

    def _label(self, carrier: str, load: Load | None) -> None:
        self._note(["label", carrier, msgspec.to_builtins(load)])

    def _see(self) -> None:
        if not self._seen:
            self._note(["seen"])

    # State

    def _note(self, note: list[Any]) -> None:
        self.replay(note)
        if self._keep:
            self._keep(note)

    def replay(self, note: Any) -> None:
        match note:
            case ["seen"]:
                self._seen = True
            case ["overflowed"]:
                self._overflowed = True
            case ["boxes", boxes]:
                self._boxes = frozenset(boxes)
            case ["label", carrier, load]:
                self._labels = Labels() if self._labels is _NONE else self._labels
                self._labels.put(carrier, load and msgspec.convert(load, Load))
            case ["value", marks, about]:
                values = self._values = self._values or Known(self._key)
                values.add(msgspec.convert(marks, list[Mark]), msgspec.convert(about, About))
                if len(values.entries) > MOST_VALUES:
                    # A value with a format is found without memory, so a flood of those evicts no password.
                    spare = (d for d, (_, each) in values.entries.items() if each.kind != "secret")
                    evicted = next(spare, None)
                    self._overflowed |= evicted is None
                    values.remove(evicted or next(iter(values.entries)))

    def snapshot(self) -> Iterator[Any]:
        if self._seen:
            yield ["seen"]
        if self._overflowed:
            yield ["overflowed"]
        if self._boxes:
            yield ["boxes", sorted(self._boxes)]
        yield from (["label", carrier, load] for carrier, load in self._labels.loads.items())
        if self._values:
            yield from (["value", marks, about] for marks, about in self._values.entries.values())


def _most(found: list[Secret]) -> list[Secret]:
    """The first secrets, decoys foremost, and a stand-in for the rest."""
    if len(found) <= MOST_PER_CALL:
        return found
    first = sorted(found, key=lambda each: not each.about.decoy)[:MOST_PER_CALL]
    return [*first, Secret(UNSCANNED, 0, 0, b"")]


def _is_opaque(a: Analysis, load: Load) -> bool:
    return load.about.kind in ("file", "environment") or any(each.encoding for each in a.payloads)


def _layers(secret: Secret, payload: Payload) -> str:
    layers = [layer for layer in reversed(secret.layers) if layer != "escaped"]
    return " and ".join(filter(None, (*layers, payload.encoding)))


def _is_same(in_json: Secret, in_text: Secret) -> bool:
    return in_json.value == in_text.value or (b"\\" in in_json.value and in_json.about == in_text.about)


def _spelling(a: Analysis, secret: Secret) -> bytes:
    """How the arguments begin to spell a secret, in the lower case of a host name."""
    return a.encoded[secret.start : min(secret.end, secret.start + 300)].lower() if secret.value else b""


def _in_target(a: Analysis, secret: Secret, effect: Effect) -> bool:
    raw = _spelling(a, secret)
    middle = raw[max(0, len(raw) // 2 - 8) : len(raw) // 2 + 8]
    return bool(middle) and any(middle in target.value.lower().encode() for target in effect.targets)


def _in_bare_targets(a: Analysis, spelt: list[Secret]) -> Iterator[Finding]:
    """Secrets in the address of an effect that has no payload, such as an install from a URL."""
    loaded = {id(payload.effect) for payload in a.payloads}
    for effect in a.facts.effects:
        if id(effect) not in loaded and any(target.host for target in effect.targets):
            for secret in spelt:
                if _in_target(a, secret, effect):
                    yield from leaving.judge(a, effect, Load(secret.about), "field", "")


def _destinations(a: Analysis, payload: Payload) -> Iterator[str]:
    """The files that a write makes. Copying into a well-known folder must not label all that it holds."""
    place = a.place
    for target in payload.effect.targets:
        if target.value in (place.cwd, place.workspace, place.home, "/tmp", "/var/tmp", "/"):
            yield from (posixpath.join(target.value, posixpath.basename(path)) for path in payload.carriers)
        elif target.zone != "device":
            yield target.value
