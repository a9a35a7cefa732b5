"""The place that a command acts on, such as a cluster's context or a database's host, and its stage."""

import re
from functools import cached_property, lru_cache
from itertools import pairwise, takewhile

from holdwire.analysis import programs
from holdwire.analysis.programs import pattern
from holdwire.analysis.programs.options import Spec
from holdwire.analysis.programs.rows import Words, matcher
from holdwire.analysis.shell import disk
from holdwire.analysis.shell.run import Content, Run

LAUNCHER = "_launcher"  # a variable that holds the words of the unknown program that started the command
STAGES = ("production", "local", "test", "development", "preview")

_URL = re.compile(r"[\w+:]+://(?:[^/]*@)?([^/?;]*)(/[\w./-]*)?")
_VARIABLE = re.compile(r"\$(\w+)")


def without_password(value: str) -> str:
    return f"db://{url[1]}{url[2] or ''}" if (url := _URL.match(value)) else "" if "=" in value else value


@lru_cache(maxsize=1024)
def stage_of(name: str) -> str:
    """What a name says of a place, if anything."""
    words = re.sub("(?<=[a-z])(?=[A-Z])", "-", name[:300]).lower()
    return next((stage for stage in STAGES if pattern("stages", stage).search(words)), "")


class Aim(Words):
    """A command, and where it is aimed."""

    def __init__(self, run: Run, spec: Spec, args: list[str]) -> None:
        super().__init__(spec, args)
        self.run = run
        self.confined = True  # it reaches nothing beyond the place that it names
        self._values: dict[str, list[str]] = {}

    def asks(self, question: str) -> bool:
        """`host:local|none` is about the stage of each value, and `destroys=[1-9]` about its text."""
        label, sign, wanted = re.split("([:=])", question, maxsplit=1)
        values = self.values(label)
        if sign == "=":
            return bool(values) and all(map(matcher(wanted), values))
        stages = wanted.split("|")
        if label == "stage" or not values:
            return (self.stage()[0] or "none" if label == "stage" else "none") in stages
        others = [value for value in values if self._stage(label, value) not in stages]
        return all("own" in stages and self.run.noted(self.own(label, value)) for value in others)

    def own(self, label: str, value: str) -> str:
        """The name under which the session notes what it made, in the parts of the place listed earlier."""
        earlier = takewhile(lambda other: other != label, self.spec.place)
        around = [each for other in earlier for each in self.values(other)]
        return " ".join(["own", label, *around, value])

    def stage(self) -> tuple[str, str]:
        """The stage, and the place in words. What the spec names outranks any other word of the command."""
        run = self.run
        if self.fit(self.spec.said.local) and stage_of(run.remote) != "production":
            return "local", ""
        named = [(label, value) for label in self.spec.place for value in self.values(label)]
        first = [part for part in named if part[0] != "folder"]
        around = [("machine", run.remote), *(("setting", word) for word in run.setting(LAUNCHER).split())]
        words = () if "exact" in self.spec.traits else (word for word in self.words[:100] if " " not in word)
        others = [("target", without_password(self._inside(run.shown(w)).split("=")[-1])) for w in words]
        others += [("setting", value) for value in self._variables("{stage-variables}") + self._loaded]
        for parts in (first + around, named + others):
            staged = {self._stage(label, value): f"{label} `{value}`" for label, value in reversed(parts)}
            if stage := next((each for each in STAGES if each in staged and each != "local"), ""):
                return "production" if stage == "production" else "preview", staged[stage]
        shown = next((f"{label} `{value}`" for label, value in first), "")
        return "production" if self.fit(self.spec.said.production) else "", shown

    def _inside(self, path: str) -> str:
        """Only the folders from the workspace down say what lies in them."""
        above = self.run.place.workspace.rpartition("/")[0] + "/"
        outside = path[:1] == "/" and not path.startswith(above)
        return path.rpartition("/")[2] if outside else path.removeprefix(above)

    def values(self, label: str) -> list[str]:
        """What the first source that says anything gives for one part of the place."""
        if label not in self._values:
            sources = self.spec.place.get(label, ["="])
            folders = [each for o in self.spec.role("folder") for each in self._read(label, f"-{o}")]
            with self.run.within("".join(folders[:1])):
                found = next(filter(None, (self._read(label, source) for source in sources)), [])
                self._values[label] = [without_password(self._spelt(label, each))[:200] for each in found]
        return self._values[label]

    def _read(self, label: str, source: str) -> list[str]:
        run = self.run
        file, _, wanted = source.partition("#")
        if wanted and source[0] not in "=^":  # an option or a variable may name the file
            file = "".join(self._read(label, file)[:1]).partition(":")[0] if file[0] in "-$" else file
            return re.findall(wanted, self._text(file), re.M)[:1] if file else []
        if source[0] == "-":
            joined = [word[2:] for word in self.words if len(source) == 2 < len(word) and word[:2] == source]
            return joined + [
                b for a, b in pairwise(self.words) if a in (source, f"-{source}") and b[:1] != "-"
            ]
        if source[0] == "$":
            return self._variables(source[1:]) or self._in_settings(source[1:], self._loaded)
        if source[0] == "^":
            return self.after(source) or []
        if source == "=":
            return list(filter(None, [run.remote if label == "machine" else run.noted(label)]))
        if source[0] == "=":
            found = (re.fullmatch(source[1:], self._spelt(label, word)) for word in self.words)
            return [each[each.lastindex or 0] for each in found if each]
        if source == ".":
            return [self._inside(run.cwd)]
        names = "|".join(each[1:] for each in self.spec.place[label] if each[0] == "$")
        # Otherwise it is `.env`, which says nothing under a launcher with settings of its own.
        return [] if run.setting(LAUNCHER) else self._in_settings(names, [".env.local", ".env"])

    def _variables(self, names: str) -> list[str]:
        """A variable may be given as an argument too, as to `make` and `rake`."""
        fits = matcher(names)
        given = [value for name, _, value in (word.partition("=") for word in self.operands) if fits(name)]
        exported = [self.run.setting(name) for name in self.run.variables if fits(name)]
        return list(filter(None, given)) or list(filter(None, exported))

    @cached_property
    def _loaded(self) -> list[str]:
        """The files of settings that this call has loaded."""
        commands = "\n".join(" ".join(words[:20])[:500] for words in self.run.a.facts.commands[-20:])
        return [found[found.lastindex or 0] for found in pattern("stages", "loads").finditer(commands)]

    def _in_settings(self, names: str, files: list[str]) -> list[str]:
        wanted = rf"""^(?:export )?(?:{programs.expanded(names)}) *= *["']?([^\s"']+)"""
        found = [value for file in files for value in re.findall(wanted, self._text(file), re.M)[-1:]]
        unread = [file for file in files if stage_of(file) == "production" and not self._text(file).strip()]
        return found or unread

    def _text(self, file: str) -> str:
        path = self.run.absolute(file)
        written = self.run.recall(path) or Content()
        return ("" if written.whole else disk.stored(self.run, path) or "") + "\n" + written.text

    def _spelt(self, label: str, value: str) -> str:
        """A value, with what an inherited variable or an alias is likely to stand for."""
        value = self.run.shown(value)
        if (variable := _VARIABLE.fullmatch(value)) and not stage_of(value):
            return "".join(self._in_settings(variable[1], self._loaded or [".env"])[:1]) or value
        return self.run.noted(f"{label} {value.partition('/')[0]}") or value

    def _stage(self, label: str, value: str) -> str:
        url = _URL.match(value)
        if not (url or label == "host") or value.startswith(("file:", "sqlite")):
            return stage_of(value)
        host, _, port = (url[1] if url else value).partition(":")
        stage = "local" if pattern("stages", "neighbour").fullmatch(host) else stage_of(host)
        # A forwarded port, or the loopback of another machine, is not this one.
        forwarded = self.run.noted("forwarded")
        if stage == "local" and ("." in self.run.remote or (forwarded and port in forwarded)):
            stage = ""
        return "production" if url and stage_of(url[2] or "") == "production" else stage
