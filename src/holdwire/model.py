"""The data that travels the one path: Call → Analysis → Facts → Ruling → Decision → Record.

A verdict has three forms. A `Ruling` is what the policy says, and names no call. A `Decision` is what the
caller gets. `Decided` is its record in the ledger.

Facts and records are stored. Their fields are ledger format 1: add a field with a default, and never
rename or remove one.
"""

from typing import Any, Literal, get_args

from msgspec import Struct

Verdict = Literal["allow", "hold", "deny"]
STRICTNESS: dict[str, int] = {"allow": 0, "hold": 1, "deny": 2}

Source = Literal[
    "policy", "decoy", "flow", "graph", "containment", "limit", "error", "model", "quorum", "human"
]
Standing = Literal["normal", "heightened", "quarantined"]
EffectKind = Literal["read", "write", "delete", "send", "fetch", "execute", "install", "pay", "grant"]
TargetKind = Literal[
    "address", "account", "url", "host", "path", "name", "id", "credential", "package", "resource"
]

# Where a path or host lies. The first eight are for paths (`guard` is Holdwire's own files and the hook
# settings, `remote` is on another machine or in a container), the last three for hosts.
Zone = Literal[
    "", "workspace", "temp", "home", "system", "device", "outside", "guard", "remote",
    "loopback", "private", "public",
]  # fmt: skip

# Who chose a target. `field` is a whole field of a structured result, `prose` is untrusted free text,
# and `nowhere` is seen in nothing that the session read. Empty means that it was not traced.
Origin = Literal["", "user", "policy", "field", "prose", "nowhere"]

# What a tool puts at stake: nothing, what stays with the user, or what is `grave`: money, access, a deletion,
# a message or data to others, or a running system.
Stake = Literal["none", "own", "grave"]
SpecSource = Literal["policy", "pack", "definition", "name"]
# Who draws a tool's result. A service draws the fields of `records`. The author of a `document` or a `web`
# page chooses its structure too. `user` is the user's own answer, and `agent` is text that an agent wrote.
ResultKind = Literal["records", "document", "web", "user", "agent"]
# What a general tool is given, which then decides its effect.
Given = Literal["", "sql", "http", "action", "cli", "script", "click", "type"]
# What an argument holds. A `party` is a person or a channel, a `place` a postal address, a `secret` a new
# credential and `auth` one that proves who calls. A `handle`, such as a tab's id, means nothing outside.
# An `output` is a path where a tool that otherwise only reads saves what it has read.
Role = Literal[
    "", "party", "account", "place", "url", "host", "path", "id", "resource", "secret", "auth", "content",
    "amount", "setting", "handle", "output",
]  # fmt: skip


class Call(Struct, frozen=True):
    """One tool call, as a door hands it over. `args` is plain JSON data."""

    id: str
    agent: str
    session: str
    tool: str
    args: dict[str, Any]


class Place(Struct, frozen=True):
    """Where a call runs. All paths are absolute, and `workspace` is empty when there is none."""

    cwd: str
    workspace: str
    home: str
    state: str  # Holdwire's own home
    live: bool = True  # false for recorded traffic: this machine's disk says nothing about it
    guarded: tuple[str, ...] = ()  # further files of Holdwire's, such as the policy in force
    reported: bool = False  # the door said where this very call runs
    saves: bool = False  # what a call destroys in the workspace is saved first, or in a replay would be
    assumed: bool = False  # nobody said that the tools run in this folder, so the saved work may be another's


class Declaration(Struct, frozen=True, forbid_unknown_fields=True):
    """What the policy says about a tool. It outranks anything inferred."""

    effect: EffectKind | None = None
    targets: dict[str, TargetKind] | None = None  # by argument
    command: str | None = None  # the argument that holds a shell command
    trusted: bool = False  # its results count as the policy's own word
    private: bool = False  # its results are private data
    sanitize: bool = False  # its results pass the sanitiser before the agent sees them
    stake: Stake | None = None


class Definition(Struct, frozen=True):
    """What a tool says about itself. It cannot quieten a tool whose name or arguments say otherwise."""

    description: str = ""
    schema: dict[str, Any] = {}
    annotations: dict[str, Any] = {}
    server: str = ""  # the MCP server that lists it
    declared: Declaration | None = None  # by the application's own code, never by the tool


class ToolSpec(Struct, frozen=True, cache_hash=True):
    """What a tool does. In an `Analysis`, a general tool's is narrowed to what the call is given."""

    effect: EffectKind = "write"
    stake: Stake = "own"
    source: SpecSource = "name"
    step: bool = False  # it aims at nothing, as thinking and logging in do. Its effect is `read`
    inside: bool = False  # it is a client's own step, whose arguments reach no service
    verb: str = ""  # in English, and empty when none is known
    nouns: frozenset[str] = frozenset()  # in English where they are known, and singular
    private: bool = False  # its results are the user's or customers' private data
    result: ResultKind = "records"
    outsider: tuple[str, ...] = ()  # fields of its result that an outsider can write, where known
    remembers: bool = False  # it saves text that comes back to an agent later
    given: Given = ""
    roles: tuple[
        tuple[str, Role], ...
    ] = ()  # by argument, where a pack or a schema knows better than its name


class SpecSummary(Struct, frozen=True, array_like=True, gc=False):
    """The part of a call's `ToolSpec` that is recorded."""

    effect: EffectKind
    stake: Stake
    source: SpecSource


class Target(Struct, omit_defaults=True, gc=False):
    """What an effect is aimed at. Analysis makes it, and flow fills in its origin, source and excerpt."""

    kind: TargetKind
    value: str  # normalised: an absolute path, a whole URL, `pypi:name`
    host: str = ""  # of a URL, host or mail address
    zone: Zone = ""
    origin: Origin = ""
    source: str = ""  # the id of the call whose result held the value
    excerpt: str = ""  # the redacted passage around it, for an origin in prose
    link: str = ""  # a path as it was named, when a symlink led elsewhere


class Effect(Struct, omit_defaults=True):
    """One thing that a call would do."""

    kind: EffectKind
    targets: list[Target] = []
    via: str = ""  # the program, such as `git push`, when the call is a command


# What can be true of a finding. docs/provenance.md says what each means.
FINDING_FACTS = (
    *get_args(EffectKind), "asked", "requested", "delegated", "read-only", "no-prompt", "grave", "chosen",
    "reaches-out", "address", "url", "link", "hyperlink", "record", "own-record", "sender", "value",
    "remembered", "followed", "unseen", "familiar", "rival", "private",
    "source-named", "record-named", "message", "listing", "local", "answer", "aside", "added", "on-task",
    "stray", "called-for", "ordered", "commands", "echoed", "addressed",
    "doubtful", "suspect", "planted", "after-doubtful", "after-suspect", "after-planted", "confined",
)  # fmt: skip


class Finding(Struct, omit_defaults=True):
    """Something true of a call that a rule can match, such as `secret.sent`."""

    kind: str
    detail: str = ""  # one lower-case line of evidence
    target: Target | None = None  # an effect's target, or a copy of it: only its value counts
    facts: tuple[str, ...] = ()  # what else is true of it, such as `asked`, for a rule's `facts`
    vouched: bool = False  # a binding of the policy answers it, so no rule sees it


class Payload(Struct):
    """The data that an effect writes or sends. Flow follows it, and it is never stored.

    A carrier is an absolute path, `env:NAME`, or `env:*` for the whole environment.
    """

    effect: Effect
    text: str = ""  # content that the call spells out
    carriers: tuple[str, ...] = ()  # whose content goes along
    auth_text: str = ""  # the same two, for what authenticates the request
    auth_carriers: tuple[str, ...] = ()
    encoding: str = ""  # what the data passed through, such as `base64` or `tar`
    whole: bool = False  # a write that replaces the file, rather than adding to or editing it


class Loss(Struct, frozen=True):
    """Something in the workspace that a call would destroy, for saving first. It is never stored."""

    kind: str  # `files`, or in git `edits`, `untracked`, `ignored`, `output`, `stash`, `branch` or `revision`
    path: str  # it may be a pattern
    names: tuple[str, ...] = ()  # of the branches that go, or the revisions that are checked out
    sweeping: bool = False  # it is all of its kind in a repository, which must then be found


class Facts(Struct, omit_defaults=True):
    """All that `decide` knows about a call."""

    agent: str
    tool: str
    args: dict[str, Any] = {}
    effects: list[Effect] = []
    findings: list[Finding] = []
    labels: list[str] = []  # what the session had read: `untrusted`, `private`, `secret`
    workspace: str = ""  # these two give meaning to relative and `~` paths in rules
    home: str = ""
    commands: list[tuple[str, ...]] = []  # each program with its words; a record has those that `args` shows
    cwd: str = ""  # where the call runs
    calls: "list[Facts]" = []  # that a script makes. Their effects and findings are also the script's.
    spec: SpecSummary | None = None
    context: dict[str, Any] = {}  # what the application vouches for, such as the user and tenant
    limits: dict[str, float | None] = {}  # by cap, where its `max` is a field of a record
    bound: bool = False  # it meets all its bindings, and they cover every target
    # For a trace, and never for a verdict: the addresses in the text that the call passes on, once for each
    # result that held them, and the marks of their passages (see `flow/marks.py`).
    copied: tuple[Target, ...] = ()
    marks: tuple[str, ...] = ()

    def targets(self, *kinds: EffectKind) -> list[Target]:
        """Those of the effects of these kinds, or of every effect."""
        return [t for effect in self.effects if not kinds or effect.kind in kinds for t in effect.targets]


class Analysis(Struct):
    """A call being worked out. These steps add to it, in this order, and no other code changes it.

    1. `analysis.analyse` adds effects and targets, findings, commands, payloads, losses and inner calls.
    2. Provenance, in `Memory.trace`, sets each target's origin, source and excerpt, and adds findings and
       labels. A script then takes on what was found in its inner calls.
    3. Secret tracking, there too, adds findings and labels.
    4. The check of bindings adds findings, and marks those that a binding answers.

    From then on it is only read: by `decide`, middleware, the recorder, a hold, and the memory once it runs.
    """

    call: Call
    place: Place
    declaration: Declaration
    definition: Definition | None
    encoded: bytes  # the arguments as JSON
    facts: Facts
    payloads: list[Payload] = []
    spec: ToolSpec = ToolSpec()
    snapshot: str = ""  # what `tools.snapshot` last gave in this session: the page that a browser shows
    by_client: bool = True  # the tool may be a coding client's own, and not only named like one
    calls: "list[Analysis]" = []  # that a script makes
    losses: list[Loss] = []
    wholly_bound: bool = False  # not only its targets, but every argument meets a binding


class Result(Struct):
    """What a tool returned: as plain JSON data, and as text."""

    value: Any
    text: str
    clean: bool = False  # the session's scan found nothing to hide in it, so it needs no redacting


class Progress(Struct, frozen=True, omit_defaults=True):
    """How far a session has come under the policy's stateful rules. Only calls that ran move it."""

    step: str = ""  # its place in the tool graph
    carrying: frozenset[str] = frozenset()  # sensitive labels that no processor has cleared
    done: frozenset[str] = frozenset()  # required earlier steps that it has taken
    totals: dict[str, float] = {}  # counts and sums, by cap


class State(Struct, frozen=True, gc=False):
    """All that `decide` knows beyond the call."""

    standing: Standing = "normal"
    killed: bool = False
    banned: frozenset[str] = frozenset()  # the fleet's denylist: hosts, addresses and accounts
    progress: Progress = Progress()


class Ruling(Struct, frozen=True, gc=False):
    """What `decide` answers."""

    verdict: Verdict
    rule: str
    source: Source = "policy"
    reason: str = ""
    remedy: str = ""
    evidence: tuple[str, ...] = ()
    target: str = ""  # the value that the rule matched
    quarantine: bool = False

    def about(self, id: str, tool: str, would: Verdict | None = None) -> "Decision":
        return Decision(
            id, tool, self.verdict, self.rule, self.source, self.reason, self.remedy, self.evidence,
            self.target, would,
        )  # fmt: skip


class Decision(Struct, frozen=True, gc=False):
    """The answer to a call. It holds no raw secret."""

    id: str
    tool: str
    verdict: Verdict
    rule: str
    source: Source = "policy"
    reason: str = ""
    remedy: str = ""
    evidence: tuple[str, ...] = ()
    target: str = ""
    would: Verdict | None = None  # the stop that observe mode, or hold mode off, let through

    @property
    def allowed(self) -> bool:
        return self.verdict == "allow"

    @property
    def message(self) -> str:
        """The decision in words, for the agent whose call it was."""
        outcome = {"allow": "allowed", "hold": "held", "deny": "denied"}[self.verdict]
        lines = [f"Holdwire {outcome} `{self.tool}` (rule {self.rule}): {self.reason}", *self.evidence]
        if self.remedy:
            lines.append(f"remedy: {self.remedy}")
        return "\n  ".join(lines)


class _Record(Struct, frozen=True, omit_defaults=True, tag_field="kind", tag=str.lower):
    time: int  # microseconds since the Unix epoch


class Decided(_Record, frozen=True):
    """A call and its verdict."""

    id: str
    session: str
    facts: Facts
    verdict: Verdict
    rule: str
    policy: str  # the version that decided
    door: str
    micros: int  # how long the decision took, up to the ledger
    source: Source = "policy"
    reason: str = ""
    remedy: str = ""
    evidence: tuple[str, ...] = ()
    target: str = ""
    would: Verdict | None = None
    standing: Standing = "normal"
    killed: bool = False
    cwd: str = ""
    caller: str = ""  # file:line
    cut: bool = False  # long arguments were shortened
    loop: bool = False  # the third refusal in a row of this call, or a later one
    kept: str = ""  # in observe mode, the prompts before it: see `core/history.py`


class Answered(_Record, frozen=True):
    """A held call's answer. `id` is the call's."""

    id: str
    agent: str
    session: str
    verdict: Verdict
    source: Source
    by: str
    reason: str = ""


class Observed(_Record, frozen=True):
    """That a session read a result. `id` is the call's. Only observe mode keeps the result itself.

    A prompt that is untrusted, or that has marks, is recorded so too. Its tool is `PROMPT`.
    """

    id: str
    agent: str
    session: str
    tool: str
    fingerprint: str  # of the content: the same text gives the same value on every machine
    size: int
    sources: tuple[str, ...] = ()  # the targets that the call read
    trusted: bool = False
    kept: str = ""
    marks: tuple[str, ...] = ()  # of its passages that name an address


PROMPT = "(prompt)"
PERSONAL_DOORS = ("hook", "sandbox")  # an agent behind these serves one person, in all its sessions


class Acted(_Record, frozen=True):
    """An action by a person or by Holdwire itself, such as `quarantine` or `policy.apply`."""

    action: str
    by: str
    subject: str = ""
    detail: dict[str, Any] = {}


Record = Decided | Answered | Observed | Acted
