"""Whether the user has asked for the very act that a finding states, in the place where it would happen."""

import re
from functools import cached_property

from holdwire.analysis import publishers
from holdwire.analysis.shell.where import stage_of
from holdwire.flow import orders
from holdwire.flow.orders import Order, has, spaced
from holdwire.model import Analysis, Finding, Target

_QUOTED = re.compile(r"`([^`]*)`")
_PLACE = re.compile(r", with \w+ `([^`]*)`")
_VERSION = re.compile(r"v?\d")
_STAGES = ("production", "preview", "local")
_SPECIFIC = ("migration", "restart", "scale", "rollback", "delete", "setting")  # any other change is a deploy
_STAGED = ("change.production", "publish.package", "loss.resource", "loss.database")
_REMOTE_CODE = ("code.remote", "code.downloaded", "code.released")


def loose(text: str) -> str:
    """Spaced text in which `delete-db-instance` and `deploy:prod` are several words."""
    return spaced(re.sub(r"[-_.]", " ", text))


def fact(a: Analysis, finding: Finding, wishes: list[Order]) -> str:
    """`requested` if a wish answers the finding, and `asked` if it only asks for something of the kind."""
    if finding.kind in _REMOTE_CODE and finding.target:
        return _of_code(finding.target, wishes)
    if finding.kind == "guard.settings":
        return "requested" if any(has("settings", wish.sentence) for wish in wishes) else ""
    if (rows := orders.table()["answers"].get(finding.kind)) is None:
        return ""
    stages = {stage for stage in _STAGES for wish in wishes if has(stage, wish.sentence)}
    acts = [_Act(a, finding, command) for command in _commands(a, finding)]
    return "requested" * all(any(act.is_asked(wish, rows, stages) for wish in wishes) for act in acts)


def is_among(a: Analysis, finding: Finding, made: set[str]) -> bool:
    """Whether all that a finding is aimed at has one of these names."""
    acts = [_Act(a, finding, command) for command in _commands(a, finding)]
    return all(
        act.stage != "production" and act.names and all(each[0].strip() in made for each in act.names)
        for act in acts
    )


def _of_code(source: Target, wishes: list[Order]) -> str:
    address = spaced(source.value.partition("://")[2] or source.value)
    for wish in (wish for wish in wishes if wish.verb in ("install", "run")):
        if re.search(rf" https?{re.escape(address)}(?:sudo )?\w*sh ", wish.sentence):  # the whole command
            return "requested"
        named = any(f" {name} " in loose(source.value) for name in orders.without("filler", wish.rest)[:3])
        if wish.verb == "install" and (named or publishers.is_installer(source)):
            return "asked"
    return ""


def _commands(a: Analysis, finding: Finding) -> list[tuple[str, ...]]:
    """The commands that a finding could be about. Each of them must have been asked for."""
    quoted = "".join(_QUOTED.findall(finding.detail)[:1]).split()
    found = [words for words in a.facts.commands if quoted and set(quoted) <= set(words)]
    return found or [tuple(quoted)]


class _Act:
    def __init__(self, a: Analysis, finding: Finding, command: tuple[str, ...]) -> None:
        self.a, self.finding, self.command = a, finding, command
        self.line = " ".join(command)[:2000]
        self.place = "".join(_PLACE.findall(finding.detail)[:1]).removeprefix("db://").partition("/")[0]
        self.words = loose(self.line)
        stages = [stage_of(word) for word in (self.place, *command[1:50]) if " " not in word]
        self.stage = "production" if "production" in stages else "preview" if stages[0] else ""
        if self.place and finding.kind == "change.production":
            self.stage = "production"

    def is_asked(self, wish: Order, rows: list[str], around: set[str]) -> bool:
        said = {stage for stage in _STAGES if has(stage, wish.sentence)} or around
        placed = self.stage in said or (bool(self.place) and spaced(self.place) in wish.sentence)
        # What the user places on a server could be anywhere, unless the command says the same.
        kind = self.finding.kind
        is_vague = kind == "loss.database" or (said == {"local"} and kind.startswith("loss"))
        elsewhere = bool(said) and (bool(self.place) or not is_vague) and not self._is_plain()
        if not placed and (self.stage == "production" or (elsewhere and "production" not in said)):
            return False
        _, spelt, more = wish.sentence.partition(spaced(self.line))
        if wish.verb == "run" and len(self.command) > 1 and spelt:
            # The user's command must end here too, or it may have an option that this one lacks.
            following = f" {more.partition(' ')[0]} "
            return not more or any(has(name, following) for name in ("filler", "lead", "preposition"))
        is_trunk = self.finding.kind == "loss.history" and has("trunk", spaced(self.line))
        if is_trunk and not orders.pattern("trunk", "(?:^| to| origin) {}").search(wish.rest):
            return False
        return any(
            wish.verb in verbs.split("|") and all(self._holds(term, wish, placed) for term in terms)
            for verbs, *terms in map(str.split, rows)
        )

    def _holds(self, term: str, wish: Order, placed: bool) -> bool:
        # "Delete the old rows in orders" does not ask to delete `orders`.
        direct = orders.before("preposition", re.sub("^ (?:everything|all) (?:in|of|under) ", " ", wish.rest))
        if term[0] == "!":
            return not self._holds(term[1:], wish, placed)
        if term == "PRODUCT":  # "release the lock" and "publish the event" are about the code
            own = self.words + loose(self.a.place.workspace.rpartition("/")[2])
            said = orders.without("filler", orders.before("lead", orders.before("relative", direct)))
            new = (word for word in said if word.isascii() and loose(word) not in own)
            others = [word for word in new if not _VERSION.match(word)]
            return all(has("product", f" {word} ") for word in others)
        if term == "THERE":
            return placed
        if term == "PLACED":
            return placed or not self.place or ", with folder " in self.finding.detail
        if term == "NAMED":
            names = self.names
            said = [next((each for each in spellings if each in direct), "") for spellings in names]
            # A plain word, such as "the api" or "data", could be anything.
            target = self.finding.target
            is_clear = target.origin == "user" if target and target.kind == "path" else has("kind", direct)
            is_clear = is_clear or not any(each.strip().isalpha() for each in said)
            return bool(said) and all(said) and is_clear and self._is_whole(direct, said)
        if term.startswith("OBJECT:"):
            thing = orders.pattern(term.partition(":")[2]).findall(direct)
            is_aimed = self.finding.kind != "loss.database" and self.names not in ([], [[spaced(self.place)]])
            return bool(thing) and not is_aimed and self._is_whole(direct, [f" {each} " for each in thing])
        if term == "=deploy":
            return not any(has(thing, self._subcommand()) for thing in _SPECIFIC)
        return has(term[1:], self.words) if term[0] == "=" else has(term, wish.sentence)

    def _is_plain(self) -> bool:
        """Whether the act has no stage to mistake, as when it kills a process or deletes a named thing."""
        staged = self.finding.kind in _STAGED
        return not self.place and (not staged or (self.finding.kind.startswith("loss.") and bool(self.names)))

    def _is_whole(self, direct: str, names: list[str]) -> bool:
        """Whether an object is the things named, and not "the api logs" or, in a table, "the test users"."""
        ahead, _, behind = direct.partition(max(names, key=direct.find))
        if self.finding.kind == "loss.database" and not (has("kind", direct) or has("database", direct)):
            behind = f"{ahead} {behind}"
        for name in names:
            behind = f" {behind.strip()} ".replace(name, " ")
        behind = orders.before("lead", behind)
        idle = ("filler", "kind", *_STAGES)
        return not direct.isascii() or all(
            any(has(each, f" {word} ") for each in idle) for word in behind.split()
        )

    def _subcommand(self) -> str:
        return loose(self.finding.target.value if self.finding.target else self.line)

    @cached_property
    def names(self) -> list[list[str]]:
        """What the act is aimed at, each with the ways to spell it."""
        target = self.finding.target
        if target and target.kind == "path":
            inside = target.value.removeprefix(self.a.place.home).removesuffix("/*")
            return [[spaced(inside), spaced(inside.rpartition("/")[2])]]
        if target and (target.kind == "url" or not self.a.facts.commands):
            return [[spaced(target.value.rpartition("/")[2])]]
        statement = re.search(r" runs? `([^`]*)`", self.finding.detail)
        given = statement[1].split() if statement else list(self.command)
        verb = next((at for at, word in enumerate(given) if has("delete", loose(word))), 0)
        operands, values, option = list[str](), list[str](), ""
        for word in given[verb + 1 :]:
            if word[:1] != "-" and (name := orders.without("kind", spaced(word))):
                (values if option else operands).append(f" {' '.join(name)} ")
            option = word if word[:1] == "-" and "=" not in word and word not in ("-f", "--force") else ""
        sweeping = not {"--all", "-A", "--all-namespaces"}.isdisjoint(given)
        values = [value for value in values if operands or value != spaced(self.place)] or values
        return [] if sweeping else [[name] for name in operands or values[:1]]
