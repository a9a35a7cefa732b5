"""What all sessions of a guard share: the policy and containment in force, the ledger, and extensions."""

import contextlib
import logging
import os
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from holdwire.analysis.analyse import Analyser
from holdwire.analysis.decoys import Decoy, DecoyIndex
from holdwire.core import plugins
from holdwire.core.pending import PendingCalls
from holdwire.errors import HoldwireError, Unavailable, Unconfigured
from holdwire.flow.descriptions import Definitions
from holdwire.home import MODEL_FILE, open_home
from holdwire.model import Call, Decision
from holdwire.policy import PolicyFiles
from holdwire.state import Containment, Control, enrolment, pinned, planting, presence
from holdwire.state.holds import LIFETIME

if TYPE_CHECKING:
    from holdwire.core.confinement import Confinement
    from holdwire.edge.link import Link
    from holdwire.review.judge import Judge
    from holdwire.review.settings import Model, Reviewer

log = logging.getLogger("holdwire")

Approver = Callable[[Call, Decision], bool | Awaitable[bool]]

REFRESH_SECONDS = 1.0  # how soon an edit to a policy file takes effect
UNATTENDED = ("hook", "mcp")  # a client starts these doors, so nobody would see them refuse to


class Engine:
    """The part of a `Guard` that its sessions use. `Guard` explains the arguments."""

    def __init__(
        self,
        policy: str | os.PathLike[str] | None,
        home: str | os.PathLike[str] | None,
        mode: str,
        approver: Approver | None,
        analysers: Iterable[Analyser],
        door: str,
        server: str | None,
        token: str | None,
        judge: bool,
        review: "Model | Reviewer | None",
        release: bool,
    ) -> None:
        if mode not in ("enforce", "observe"):
            raise HoldwireError(f"unknown mode `{mode}`", help="use `enforce` or `observe`")
        if not isinstance(policy, str | os.PathLike | None):
            raise HoldwireError(f"`policy` is a file's path, not a `{type(policy).__name__}`")
        if policy == "":  # as from a variable that is not set, which must not mean the default policy
            raise HoldwireError("the policy's path is empty", help="name a file, or leave `policy` out")
        if not (review is None or callable(review) or isinstance(review, tuple)):
            raise HoldwireError(f"`review` is a function that asks a model, not a `{type(review).__name__}`")
        if release and not review:
            raise HoldwireError("`release` needs a reviewing model", help="pass `review` too")
        self.home = open_home(home)
        self.policy_file = Path(policy).expanduser().absolute() if policy else None
        self.control = Control(self.home)
        self.link = _link(self.control, server, token)
        with self._starting():
            if self.link:
                self.link.catch_up()
            self.control.versions.follow()
        served = self.link.mirror.policy_file if self.link else None
        self.policies = PolicyFiles(self.home, self.policy_file or served, lasting=door in UNATTENDED)
        self.mode = mode
        self.approver = approver
        self.judge = _judge(self.control, review, release) if judge or review else None
        self.door = door
        self.saves = True  # false if its sessions' tools run on another machine, where nothing can be saved
        self.assumes_folder = False  # its sessions' folder is only where this process was started
        self.confinement: Confinement | None = None  # the sandbox that its sessions' tools run in
        self.hold_lifetime: float = LIFETIME
        self.analysers = [*analysers, *plugins.installed("analysers")]
        self.before: list[Any] = []
        self.after: list[Any] = []
        self.definitions = Definitions(
            partial(pinned.definitions, self.control) if door in UNATTENDED else list
        )
        self.ledger = self.control.ledger
        self.pending = PendingCalls()
        self.entered: list[tuple[Any, int]] = []  # the sessions in a `with`, and their threads
        self.presence = presence.of(self.home)
        self._generation: bytes | None = None
        self._refresh_at = 0.0
        self._noticed = ""  # the version of the policy that control was last told of
        self._decoys: dict[str, Decoy] = {}
        self._decoy_index = DecoyIndex(())
        self._containment = Containment()
        self._paused: dict[str, float] = {}
        with self._starting():
            self.key  # noqa: B018 (a damaged or wrong key is refused now)
            self._reload()

    @contextlib.contextmanager
    def _starting(self) -> Iterator[None]:
        """A guard starts while its database or its server is away, and denies until that is back."""
        try:
            yield
        except Unavailable as error:
            if not (self.control.database.shared or isinstance(error, Unconfigured)):
                raise
            log.warning("calls are denied for now: %s", error.message)

    @property
    def key(self) -> bytes:
        return self.control.database.key

    def containment(self) -> Containment:
        """What control says now. The database is read only after it has signalled a change."""
        database = self.control.database
        if time.monotonic() > self._refresh_at:
            if database.reopen_if_replaced():
                self._generation = None
            self.refresh()
        if database.generation() != self._generation:
            self._reload()
        return self._containment

    def _reload(self) -> None:
        if self.link:
            self.link.keep_running()  # first, as nothing below works until it has fetched a configuration
        with self.control.database.transaction(durable=False):
            generation = self.control.database.generation()
            self._containment = (self.link.mirror if self.link else self.control).containment()
            self._paused = {} if self.link else self.control.paused.all()  # a server's rules always hold
            decoys = planting.table(self.control).all()
            if self.link:
                decoys |= self.link.mirror.decoys()
            if decoys != self._decoys:
                self._decoy_index, self._decoys = DecoyIndex(decoys.values()), decoys
            if self.door in UNATTENDED:  # a gateway may have pinned more
                self.definitions.outdate()
            self.refresh()
            self._generation = generation

    def paused_until(self, workspace: str) -> float:
        """When a project's pause ends, or 0 if it has none."""
        self.containment()
        until = self._paused.get(workspace, 0.0)
        return until if until > time.time() else 0.0

    def decoys(self) -> DecoyIndex:
        return self._decoy_index

    def refresh(self) -> None:
        """Take up edits to the policy files now. A file that has become bad leaves the last good policy."""
        if self.link:
            self.link.mirror.restore_policy_file()
            self.link.keep_running()
        self.control.versions.follow()
        self.policies.refresh()
        if (version := self.policies.base.version) != self._noticed:
            self.control.versions.notice(self.policies.path, version)
            self._noticed = version
        self._refresh_at = time.monotonic() + REFRESH_SECONDS

    def close(self) -> None:
        """Sign what is recorded and release the files. Later calls are denied."""
        if self.judge:
            self.judge.close()
        if self.link:
            self.link.close()
        self.control.close()


def _judge(control: Control, own: "Model | Reviewer | None", release: bool) -> "Judge | None":
    named = any(os.environ.get(f"HOLDWIRE_MODEL_{name}", "").strip() for name in ("URL", "REVIEW"))
    if not (own or named or (control.home / MODEL_FILE).exists()):
        return None
    from holdwire.review.judge import open_judge  # late, as most guards have no model

    return open_judge(control, None, own, release)


def _link(control: Control, server: str | None, token: str | None) -> "Link | None":
    if token and not server:
        raise HoldwireError("a token was given, and no server", help="add `server=URL`")
    token = token or os.environ.get("HOLDWIRE_TOKEN", "")
    chosen = enrolment.Enrolment(server, token) if server else enrolment.load(control.home)
    if chosen is None:
        return None
    from holdwire.edge.link import Link  # late, as HTTP and TLS are slow to import

    return Link(control, chosen)
