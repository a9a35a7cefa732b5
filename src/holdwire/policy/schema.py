"""The shape of a policy file. A new top-level key is one more field of `Document`."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from holdwire.analysis.programs import Program
from holdwire.model import Declaration, EffectKind, Origin, Source, Verdict, Zone

FORMAT = 1

Text = Annotated[str, Meta(min_length=1, max_length=4000)]
Id = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$")]
Risk = Literal["low", "medium", "high", "critical"]

# An empty list is refused, because nobody can tell whether it means everything or nothing.
_SOME = Meta(min_length=1)
Texts = Text | Annotated[tuple[Text, ...], _SOME]
List = Text | tuple[Text, ...]


def many(value: str | tuple[str, ...]) -> tuple[str, ...]:
    """The values of a key that takes one value or a list."""
    return (value,) if isinstance(value, str) else value


class YamlSection(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Matchers(YamlSection, frozen=True):
    """Which calls are meant. Each takes one value or a list, and all that are given must hold."""

    agent: Annotated[Texts, Meta(description="Globs on the agent's name.")] = ()
    tool: Annotated[Texts, Meta(description="Globs on the tool's name.")] = ()
    effect: EffectKind | Annotated[tuple[EffectKind, ...], _SOME] = ()
    via: Annotated[Texts, Meta(description="A program and any of its words, as `git push -f`.")] = ()
    finding: Annotated[Texts, Meta(description="Kinds of finding, such as `secret.sent`.")] = ()
    facts: Annotated[Texts, Meta(description="Facts of the finding, as in `grave and not asked`.")] = ()
    path: Annotated[Texts, Meta(description="Path globs: absolute, under `~`, or in the workspace.")] = ()
    host: Annotated[Texts, Meta(description="Hosts with their subdomains, addresses or networks.")] = ()
    target: Annotated[Texts, Meta(description="Globs on a target's whole value.")] = ()
    zone: Zone | Annotated[tuple[Zone, ...], _SOME] = ()
    origin: Origin | Annotated[tuple[Origin, ...], _SOME] = ()
    when: Annotated[Text, Meta(description="A CEL condition, such as `args.amount > 1000`.")] = ""


class Rule(Matchers, frozen=True, kw_only=True):
    """A verdict for the calls that match. The strictest matching verdict wins."""

    id: Id
    verdict: Verdict
    source: Source = "policy"
    quarantine: Annotated[bool, Meta(description="A denial also quarantines the agent.")] = False
    unless_trusted: Annotated[bool, Meta(description="Skip targets that the policy names.")] = False
    reason: str = ""
    remedy: str = ""


class Override(Matchers, frozen=True, kw_only=True):
    """Another verdict for a rule, everywhere or only where the matchers hold."""

    rule: Annotated[Texts, Meta(description="Rule ids, or globs on them.")]
    verdict: Verdict
    reason: str = ""


class Hosts(YamlSection, frozen=True):
    """Hosts and mail addresses that no agent may reach, and those that the policy vouches for."""

    deny: List = ()
    trusted: List = ()


class Agent(YamlSection, frozen=True):
    """The only hosts and mail addresses that an agent may reach."""

    hosts: List


class Credential(YamlSection, frozen=True):
    """A variable whose value stays outside the sandbox."""

    hosts: Annotated[List, Meta(description="Where the real value is put back, with subdomains.")] = ()
    file: Annotated[str, Meta(description="A file that holds the value, if the variable does not.")] = ""


class Network(YamlSection, frozen=True):
    """What the sandbox's gate grants."""

    ports: Annotated[
        tuple[Annotated[int, Meta(ge=1, le=65535)], ...], Meta(description="Of this machine's loopback.")
    ] = ()
    credentials: Annotated[dict[str, Credential], Meta(description="By the variable's name.")] = {}
    keep: Annotated[List, Meta(description="Variables that have their real value inside.")] = ()


class Packages(YamlSection, frozen=True):
    """Packages that the policy vouches for, such as `pypi:internal-tool`."""

    allow: List = ()


class Prompts(YamlSection, frozen=True):
    """Whose word a prompt is."""

    untrusted: Annotated[List, Meta(description="Globs on agents whose user turns an outsider writes.")] = ()


class Judge(YamlSection, frozen=True):
    """What a configured model may do beyond its defaults."""

    release: Annotated[List, Meta(description="Rules whose holds a confident `benign` lifts.")] = ()


class Sandbox(YamlSection, frozen=True):
    """What `holdwire run` shows beyond its defaults."""

    read: Annotated[List, Meta(description="Files, folders and sockets, read-only.")] = ()
    write: Annotated[List, Meta(description="Files and folders that may be changed.")] = ()


class Approvals(YamlSection, frozen=True):
    """How an agent's held calls wait for a person."""

    expire: Annotated[Text, Meta(description="How long: `15m`, `8h` or up to `30d`.")] = ""
    remedy: Annotated[Text, Meta(description="What the model is told meanwhile. `{id}` is the hold's.")] = ""


class Step(YamlSection, frozen=True):
    """One tool on the graph."""

    next: Annotated[List, Meta(description="The tools that may follow.")] = ()
    risk: Risk = "low"
    role: Literal["source", "processor", "destination"] | None = None
    labels: Annotated[Texts, Meta(description="What a source's data is. Default: the tool's name.")] = ()
    clears: Annotated[Texts, Meta(description="The labels that a processor clears.")] = ()
    approval: Annotated[bool, Meta(description="The step is held for a person.")] = False


class Graph(YamlSection, frozen=True):
    """The allowed transitions between tools. Any other call is denied."""

    tools: Annotated[dict[str, Step], _SOME]
    start: Annotated[Texts, Meta(description="The tools that may come first. Default: all.")] = ()
    free: Annotated[List, Meta(description="Globs on tools that may run at any point.")] = ()
    agent: Annotated[Texts, Meta(description="Globs on the agents that it binds. Default: all.")] = ()
    hold_at: Annotated[Risk | None, Meta(description="Hold steps of this risk or higher.")] = None


class Requirement(Matchers, frozen=True, kw_only=True):
    """The matching calls need earlier steps in the same session."""

    id: Id
    after: Annotated[Texts, Meta(description="Globs on tools, each of which must have run.")]
    each_time: Annotated[bool, Meta(description="A matching call uses the steps up.")] = False
    verdict: Literal["hold", "deny"] = "deny"


class Cap(Matchers, frozen=True, kw_only=True):
    """A limit on the matching calls: on their number, or on a sum."""

    id: Id
    max: Annotated[float, Meta(ge=0)] | Annotated[str, Meta(pattern=r"^\$", description="A record's field.")]
    sum: Annotated[Text, Meta(description="What to add up, in CEL, such as `args.amount`.")] = ""
    per: Annotated[Texts, Meta(description="Count apart for each value, such as `context.customer`.")] = ()
    within: Annotated[Text, Meta(description="Count across sessions: `30m`, `24h`, `7d` or `ever`.")] = ""
    failed: Annotated[
        dict[str, Any], Meta(description="A result with any of these fields is not counted.")
    ] = {}
    verdict: Literal["hold", "deny"] = "deny"


def shown(limit: float | str) -> str:
    return limit if isinstance(limit, str) else f"{limit:.15g}"


class Record(YamlSection, frozen=True):
    """A record that an earlier call returned."""

    tool: Annotated[Text, Meta(description="The tool that returned it.")] = field(name="from")
    where: Annotated[dict[str, Any], Meta(description="What its fields must be.")] = {}


class BoundTool(YamlSection, frozen=True):
    """What a call needs, and where each of its arguments must come from."""

    needs: Annotated[List, Meta(description="Records that must have been returned.")] = ()
    waived: Annotated[dict[str, dict[str, Any]], Meta(description="Arguments that spare a need.")] = {}
    args: Annotated[dict[str, Any], Meta(description="Values, and sources such as `$context.email`.")] = {}


class Bindings(YamlSection, frozen=True):
    """Where the values in an agent's calls must come from."""

    closed: Annotated[bool, Meta(description="Stop every tool and argument that is not listed.")] = False
    records: dict[str, Record] = {}
    tools: dict[str, BoundTool] = {}


class Document(YamlSection, frozen=True):
    """A Holdwire policy."""

    version: Literal[1]
    extends: Annotated[Literal["default", "none"], Meta(description="The rules to build on.")] = "default"
    default: Annotated[Literal["allow", "deny"], Meta(description="For calls with no rule.")] = "allow"
    rules: tuple[Rule, ...] = ()
    overrides: tuple[Override, ...] = ()
    hosts: Hosts = Hosts()
    network: Network = Network()
    agents: dict[str, Agent] = {}
    tools: dict[str, Declaration] = {}
    packages: Packages = Packages()
    prompts: Prompts = Prompts()
    sandbox: Sandbox = Sandbox()
    graph: Graph | None = None
    requires: tuple[Requirement, ...] = ()
    caps: tuple[Cap, ...] = ()
    bindings: Annotated[dict[str, Bindings], Meta(description="By a glob on the agent's name.")] = {}
    approvals: Annotated[dict[str, Approvals], Meta(description="By a glob on the agent's name.")] = {}
    judge: Judge = Judge()
    programs: dict[str, Program] = {}


def scope(matchers: Matchers) -> dict[str, tuple[str, ...]]:
    """The matchers that are given, by key."""
    return {key: many(value) for key in Matchers.__struct_fields__ if (value := getattr(matchers, key))}


def bare(entry: Matchers) -> Matchers:
    """A rule's, override's or cap's matchers alone."""
    return Matchers(**{key: getattr(entry, key) for key in Matchers.__struct_fields__})


def merge(first: Document, second: Document) -> Document:
    """Both policies as one: lists are joined, and elsewhere what the second says stands."""

    def joined(old: Any, new: Any) -> Any:
        if isinstance(new, Hosts | Packages | Prompts | Sandbox | Judge):
            pairs = zip(msgspec.structs.astuple(old), msgspec.structs.astuple(new), strict=True)
            return type(new)(*(many(a) + many(b) for a, b in pairs))
        if isinstance(new, dict):
            return old | new
        if isinstance(new, Network):
            keep = many(old.keep) + many(new.keep)
            return Network(old.ports + new.ports, old.credentials | new.credentials, keep)
        return old + new if isinstance(new, tuple) else new

    blank = Document(version=1)
    said = {key: new for key, new in msgspec.structs.asdict(second).items() if new != getattr(blank, key)}
    return msgspec.structs.replace(first, **{k: joined(getattr(first, k), v) for k, v in said.items()})


def json_schema() -> dict[str, Any]:
    """The JSON Schema of a policy file, for editors."""
    (_,), definitions = msgspec.json.schema_components([Document])
    for definition in definitions.values():
        for entry in definition["properties"].values():
            # These defaults stand for "not given", and an editor would offer them as values.
            if not entry.get("default", True):
                del entry["default"]
    root = definitions.pop("Document") | {"title": "Holdwire policy"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}
