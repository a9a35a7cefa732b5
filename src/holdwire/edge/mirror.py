"""A server's configuration for its edges, kept in the home.

It is stored apart from the home's own containment, and the stricter of the two counts. So nothing done
here lifts what the server set, and a guard with no server is not touched.
"""

import contextlib
import hashlib
import logging

from msgspec import Struct
from msgspec.structs import replace

from holdwire import policy
from holdwire.analysis.decoys import Decoy
from holdwire.edge.protocol import VERSION, EdgeConfig, HoldAnswer
from holdwire.errors import HoldwireError, PolicyError, Unconfigured
from holdwire.home import write_atomic, write_once
from holdwire.policy.compile import EMPTY
from holdwire.state import STRICTNESS, Containment, Control, Mark
from holdwire.state.holds import AlreadyAnswered, UnknownHold

log = logging.getLogger("holdwire")


class _Kept(Struct, frozen=True):
    digest: str
    orders: EdgeConfig
    policy: str  # the configuration's own, or the last that this Holdwire could read


class Mirror:
    def __init__(self, control: Control, url: str) -> None:
        self._control = control
        self._url = url
        self._table = control.table("orders", _Kept, watched=True)
        self.folder = control.home / "edge" / hashlib.sha256(url.encode()).hexdigest()[:16]
        self.policy_file = self.folder / "policy.yaml"
        self._restored: tuple[bytes, bytes] | None = None
        if not self.policy_file.exists():  # it judges no call: `containment` raises, or the file is restored
            write_once(self.policy_file, EMPTY.encode())

    def _kept(self) -> _Kept | None:
        return self._table.all().get(self._url)

    def restore_policy_file(self) -> None:
        """Put the policy's file back as the server sent it. One that was cut may still be a valid policy."""
        if (self._control.database.generation(), self._on_disk()) == self._restored:
            return
        with self._control.database.transaction():
            if kept := self._kept():
                self._write_policy(kept.policy.encode())

    def _write_policy(self, text: bytes) -> None:
        if text != self._on_disk():
            write_atomic(self.policy_file, text)
        self._restored = self._control.database.generation(), text

    def _on_disk(self) -> bytes:
        try:
            return self.policy_file.read_bytes()
        except FileNotFoundError:
            return b""

    def digest(self) -> str:
        """Names the configuration that is here, or is empty when there is none."""
        kept = self._kept()
        return kept.digest if kept else ""

    def at_server(self) -> Containment:
        kept = self._kept()
        return kept.orders.containment if kept else Containment()

    def containment(self) -> Containment:
        if not (kept := self._kept()):  # the server has never been reached, or a repair took it
            problem = f"this guard has no policy from the server `{self._url}` yet"
            raise Unconfigured(problem, "check that the server can be reached")
        own, remote = self._control.containment(), kept.orders.containment
        standings = remote.standings | {agent: mark.standing for agent, mark in self.unreported().items()}
        return replace(remote.with_kills_of(own), standings=standings, banned=own.banned | remote.banned)

    def decoys(self) -> dict[str, Decoy]:
        kept = self._kept()
        return kept.orders.decoys if kept else {}

    def unreported(self) -> dict[str, Mark]:
        """The agents that are contained more strictly here than the server knows."""
        with self._control.database.transaction():
            marks = self._control.agents.all()
            known = self.at_server().standings if marks else {}
        return {
            agent: mark
            for agent, mark in marks.items()
            if STRICTNESS[mark.standing] > STRICTNESS[known.get(agent, "normal")]
        }

    def take(self, config: EdgeConfig, digest: str, instead_of: str, own_key: str) -> None:
        """Keep a new configuration, unless another process has replaced the one that it follows."""
        if config.format > VERSION:
            raise HoldwireError(f"the server `{self._url}` is newer than this Holdwire", "upgrade Holdwire")
        if self._control.database.shared and config.key != own_key:  # it would get no records from here
            problem = f"the server `{self._url}` does not use this guard's shared database"
            raise HoldwireError(problem, "give both the same HOLDWIRE_DATABASE_URL and HOLDWIRE_KEY")
        with self._control.database.transaction(durable=False):  # the server can send it again
            kept = self._kept()
            if (kept.digest if kept else "") != instead_of:
                return
            if kept and config.key != own_key:  # or else the server shares this home and its marks
                self._follow_restores(kept.orders.containment, config.containment)
            readable = _readable(config.policy, kept)
            self._table.put(self._url, _Kept(digest, config, readable))
            self._write_policy(readable.encode())

    def _follow_restores(self, old: Containment, new: Containment) -> None:
        """When the server lifts a quarantine that began here, lift it here too."""
        for agent, was in old.standings.items():
            if STRICTNESS[new.standings.get(agent, "normal")] < STRICTNESS[was]:
                mark = self._control.agents.get(agent)
                if mark and STRICTNESS[mark.standing] <= STRICTNESS[was]:
                    self._control.set_standing(agent, "normal", "the server")

    def answer(self, replies: list[HoldAnswer]) -> None:
        waiting = self._control.holds.pending_ids() if replies else ()
        for reply in replies:
            if reply.id in waiting:
                with contextlib.suppress(AlreadyAnswered, UnknownHold):
                    self._control.holds.answer(
                        reply.id, reply.approved, reply.by, reply.note, reply.source, always=reply.always
                    )


def _readable(text: str, kept: _Kept | None) -> str:
    try:
        if not (kept and kept.policy == text):
            policy.parse(text, "the server's policy")
    except PolicyError as error:
        if not kept:
            raise
        log.error("the last policy stays, as this Holdwire cannot read the new one: %s", error.message)
        return kept.policy
    return text
