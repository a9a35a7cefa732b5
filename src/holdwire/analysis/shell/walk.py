"""Walks a parsed command as a shell would run it, without running anything."""

import re
from collections.abc import Mapping
from functools import lru_cache, partial

from msgspec import json
from msgspec.msgpack import encode

from holdwire.analysis import packages, paths, programs
from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.programs import Program

from holdwire.analysis.shell import (  # isort: skip
    acts, branches, builtins, disk, files, git, network, powershell, project, recipes, scripts, services,
    streams, tamper, where, words, wrappers,
)  # fmt: skip
from holdwire.analysis.programs.options import Spec, spec_of, spelt_out
from holdwire.analysis.programs.rows import Words, matcher
from holdwire.analysis.shell.repair import HERE, LIFTED, MAX_DEPTH, Invalid, Unreadable
from holdwire.analysis.shell.run import MARK, MAX_TEXT, Either, Left, Run, Shell, Source, Written
from holdwire.analysis.shell.syntax import Block, Command, Node, Variable, Word, parse
from holdwire.model import Analysis, Effect, Finding, Target

_VERSIONED = re.compile(r"(python|pypy|pip|php|ruby|perl|node|lua)[\d.]+|(mkfs|newfs)[._].+")
_CHECKS_ARGUMENTS = re.compile(r"\$#|-z |set -\w*u|:\?")
_DECLARING = frozenset({"export", "declare", "typeset", "local", "readonly"})
_PLAIN_NAME = re.compile(r"[\w.+-]{1,40}")
_NOT_KEPT = frozenset({"DIRSTACK", "OLDPWD", "PATH"})
_MOST_KEPT = 50
_LONGEST_KEPT = 1000
_TABLES = (streams, files, network, git, services, wrappers, scripts, recipes, tamper, powershell, builtins)
READERS = {name: reader for module in _TABLES for name, reader in module.READERS.items()}
_SHIPPED = programs.shipped()
_parse_script = lru_cache(maxsize=64)(parse)  # a project's scripts are run again and again


class _Exited(Exception):
    """One of the project's scripts ends here, given its arguments."""


class Walk(Run):
    stack: tuple[str, ...] = ()  # the functions being followed
    outcome: bool | None = None  # of the last command, where it was a test in one of the project's scripts
    looping = False

    def __init__(self, a: Analysis, memory: Written, taught: Mapping[str, Program]) -> None:
        super().__init__(a, memory)
        self.taught = taught
        self.functions: dict[str, Node] = {}
        self.offered: list[str] = []  # what each arm of the last choice printed
        self.returns: list[branches.State] = []  # the states in which the present function may return early
        self.called: set[str] = set()
        self.defined: dict[str, str] = {}  # the text of each function that an open shell would keep

    def top(self, text: str) -> None:
        """Follow a tool's command.

        Holdwire cannot tell whether the shell stays open between calls. So where an earlier call's folder,
        aliases or variables would matter, the command is followed both with and without them.
        """
        cwd, variables, kept = self.cwd, self.variables.copy(), self.memory.shell
        self.show(self.script(text))
        if self.defined:
            self.keep_functions()
        told = cwd != self.a.place.cwd or self.a.place.reported
        moved = bool(kept.cwd) and not told and not text.startswith(("cd /", "cd ~"))
        used = bool(kept.variables) and any(
            name.removeprefix("alias ") in text or _names_place(name) or tamper.moves_settings(name, text)
            for name in kept.variables
        )
        if moved or used:
            effects, payloads = len(self.a.facts.effects), len(self.a.payloads)
            # Outside a workspace every relative path would count as a loss. The kept folder decides that.
            stray = moved and not self.place.workspace
            findings = self.a.facts.findings
            findings[:] = [f for f in findings if f.kind != "loss.files" or not (stray or _is_unknown(f))]
            self.cwd, self.variables, self.files = kept.cwd if moved else cwd, kept.variables | variables, {}
            self.script(text)
            _drop_repeats(self.a, effects, payloads)
        if self.cwd != cwd or self.variables or kept.cwd:
            self.leave(kept, "" if told or self.cwd == cwd else str(self.cwd))

    def keep_functions(self) -> None:
        """Keep each function as an alias. One that cannot be kept is followed now, unless it was called."""
        for name, text in list(self.defined.items()):
            if len(text) < _LONGEST_KEPT // 2 and text.isascii() and LIFTED not in text:
                self.variables[f"alias {name}"] = f"{text}\n{name}"
            elif name not in self.called:
                with self.within(""):
                    self.call([name, self.mark(Source())])

    def is_kept(self, name: str, value: str) -> bool:
        """Aliases, paths, commands and options are kept. Any other value may be a password."""
        if name in _NOT_KEPT or isinstance(value, Either) or len(value) >= _LONGEST_KEPT:
            return False
        telling = value.startswith(("/", "~", "--")) or self.knows(value.partition(" ")[0])
        named = name.startswith("alias ") or _names_place(name)
        return value.isascii() and (named or (name.isidentifier() and telling))

    def leave(self, kept: Shell, cwd: str) -> None:
        """Note what an open shell would keep for the next call."""
        variables = {
            name: where.without_password(value) if _names_place(name) else value
            for name, value in (kept.variables | self.variables).items()
            if self.is_kept(name, value)
        }
        cwd = cwd if UNKNOWN not in cwd and len(cwd) < _LONGEST_KEPT else ""
        shell = Shell(cwd, dict(list(variables.items())[-_MOST_KEPT:]))
        if shell != kept:
            self.a.payloads.append(Left(Effect("execute"), shell=shell))

    def show(self, output: str) -> None:
        """Variables that reach the output are read by the agent."""
        if output.isascii():
            return
        for carrier in self.flow(output).carriers:
            if carrier[0] == "e":  # `env:NAME`, as a path begins with `/`
                self.effect("read", Target("name", carrier))

    def script(self, code: str, stdin: str = "", args: list[str] | None = None) -> str:
        if len(code) > MAX_TEXT:
            raise Unreadable(f"it is longer than {MAX_TEXT} characters")
        self.spend(1 + min(len(code), 200_000) // 100)
        if "\0" in code:
            code = code.replace("\0", "")
        try:
            node = _parse_script(code) if self.settled else parse(code)
        except Invalid:
            self.leading_lines(code)
            raise
        depth = self.depth
        try:
            if args is None:
                return self.evaluate(node, stdin)
            with self.within(""):
                # A script that checks its arguments does not go on with empty ones.
                self.bind(args, UNKNOWN if _CHECKS_ARGUMENTS.search(code) else "")
                return self.evaluate(node, stdin)
        except _Exited:
            self.depth = depth
            return ""

    def attempt(self, code: str) -> str:
        self.spend(1 + len(code) // 100)
        try:
            node = parse(code)
        except Invalid:
            self.leading_lines(code)
            return ""
        return self.script(code) if self.settled else self.evaluate(node, "")

    def leading_lines(self, code: str) -> None:
        """A shell runs the lines before a syntax error. In a project's script, the grammar is at fault."""
        lines = code.partition("<<")[0].split("\n", 1000)[:-1]
        for line in (line for line in lines if not (self.settled and line[:1].isspace())):
            self.spend(1 + len(line) // 100)
            try:
                self.evaluate(parse(line), "")
            except (Invalid, _Exited):
                if not self.settled:
                    return

    def powershell(self, code: str) -> str:
        return powershell.follow(self, code)

    def bind(self, args: list[str], missing: str = "") -> None:
        """Set `$0`, `$1` and so on."""
        self.variables.update({str(n): args[n] if n < len(args) else missing for n in range(10)})
        self.variables["@"] = words.BREAK.join(args[1:])

    def evaluate(self, node: Node, stdin: str) -> str:
        self.spend()
        self.depth += 1
        if self.depth > 2 * MAX_DEPTH:
            raise Unreadable(f"it is nested more than {MAX_DEPTH} deep")
        if not (self.forked and _varies(node)):
            output = self.step(node, stdin)
        else:
            output = branches.each_way(self, partial(self.step, node, stdin))
        self.depth -= 1
        if len(output) > MAX_TEXT:
            raise Unreadable(f"its output grows past {MAX_TEXT} characters")
        return output

    def step(self, node: Node, stdin: str) -> str:
        return self.command(node, stdin) if isinstance(node, Command) else self.block(node, stdin)

    def sequence(self, items: list[Node], stdin: str, *, chained: bool = False) -> str:
        """Unless they are `chained` by `&&`, a command runs even after a `cd` that failed."""
        output = ""
        for item in items:
            output += self.evaluate(item, stdin)
            self.spend(len(output) // 100_000)
            if self.missed[0] and not chained:
                (missing, former), self.missed = self.missed, ("", "")
                if self.cwd == missing and not (_has(item, "exit") or _has(item, "return")):
                    entered, self.cwd = branches.state(self), former
                    branches.join(self, [entered, branches.state(self)])
        return output

    def block(self, block: Block, stdin: str) -> str:
        kind = block.kind
        if kind == "sequence":
            return self.sequence(block.items, stdin, chained=block.bare or block.name == "&&")
        if kind == "function":
            self.define(block.name, block.items[0])
            if not self.running and not self.remote:
                self.defined[block.name] = str(block.words[0])
            return ""
        if kind == "choice":
            return self.choice(self.chosen(block, block.items), stdin)
        if kind in ("branch", "while"):
            arms = self.chosen(
                block, [Block("sequence", block.items, "&&" * block.bare), Block("sequence", [])]
            )
            before, outer = self.variables, self.looping
            self.looping = outer or kind == "while"
            output = self.choice(arms, stdin)
            if kind == "while" and any(self.variables.get(name) is not before[name] for name in before):
                self.choice(arms, stdin)  # the next round begins with what this one changed
            self.looping = outer
            return output
        if kind == "for":
            output, breaks = "", _has(block, "break")
            values = words.expand(self, block.words, self.evaluate, stdin)
            # A list that is not known may be empty.
            ends = [] if any(map(str.isascii, values)) else [branches.state(self)]
            for value in values:
                self.variables[block.name] = value
                output += self.sequence(block.items, stdin)
                if breaks:
                    ends.append(branches.state(self))
            if ends:
                branches.join(self, [branches.state(self), *ends])
            return output
        cwd, variables = self.cwd, self.variables
        if kind == "pipeline":
            for item in block.items:
                self.variables = variables.copy()
                stdin = self.evaluate(item, stdin)
                self.cwd = cwd
            self.variables = variables
            return stdin
        self.variables = variables.copy()
        self.spend(len(variables) // 100)
        output = self.sequence(block.items, stdin)
        self.cwd, self.variables = cwd, variables  # it was a subshell
        return output

    def chosen(self, block: Block, arms: list[Node]) -> list[Node]:
        """The arms that may run. In the project's own scripts, values that are known decide."""
        if not self.settled:
            return arms
        if block.name == "case" and (subjects := self.certain(block.words)):
            for arg in self.variables.get("@", "").split(words.BREAK) if self.looping else ():
                subjects += [arg, *(arg[1:] if re.fullmatch(r"-\w+", arg) else ())]  # a loop over the options
            found = {next((at for at, arm in enumerate(arms) if _takes(arm, each)), -1) for each in subjects}
            arms = [arms[at] for at in sorted(found)]
        elif block.name in ("if", "unless") and self.outcome is not None and not self.looping:
            arms = arms[:1] if self.outcome == (block.name == "if") else arms[1:]
        if len(arms) == 1 and _exits(arms[0]) and not self.doubt:
            self.evaluate(arms[0], "")
            raise _Exited
        return arms

    def certain(self, spelt: list[Word]) -> list[str]:
        """The values of words, if each has just one and it is known. A missing argument is empty."""
        outer, self.consulted = self.consulted, set()
        values = [words.text(self, word, self.evaluate) for word in spelt]
        values = ["" if value == UNKNOWN else value for value in values]
        several = any(isinstance(self.variables.get(name), Either) for name in self.consulted)
        outer |= self.consulted
        self.consulted = outer
        return values if not several and all(each.isascii() and "$(" not in each for each in values) else []

    def choice(self, arms: list[Node], stdin: str) -> str:
        """Follow each arm from the same start, and go on from the end of any that does not exit."""
        start, outputs, ends = branches.state(self), [], []
        self.doubt += 1
        for arm in arms:
            branches.enter(self, start)
            self.depth -= 1  # an arm is no level of its own
            outputs.append(self.evaluate(arm, stdin))
            self.depth += 1
            if not _exits(arm):
                ends.append(branches.state(self))
        self.doubt -= 1
        branches.join(self, ends or [start])
        self.offered = [output for output in outputs if output]
        return "".join(outputs)

    def assign(self, name: str, value: str, *, lasting: bool) -> None:
        """What the arms of a choice printed, as in `x=$(case …)`, is one value or another."""
        offered, self.offered = self.offered, []
        if len(offered) < 2 or not value.endswith("".join(offered).rstrip("\n")):
            builtins.assign(self, name, value, lasting=lasting)
            return
        start, ends = branches.state(self), []
        for output in offered:
            branches.enter(self, start)
            builtins.assign(self, name, output.rstrip("\n"), lasting=lasting)
            ends.append(branches.state(self))
        branches.join(self, ends)

    def define(self, name: str, body: Node) -> None:
        """In a branch, what the name meant before may still hold."""
        before = self.functions.get(name)
        if self.doubt and not before and self.knows(name):
            before = Command([f"/usr/bin/{name}", [Variable("@", True)]])
        self.functions[name] = Block("choice", [body, before]) if self.doubt and before else body

    def knows(self, name: str) -> bool:
        known = name in _SHIPPED or name in self.taught or _VERSIONED.fullmatch(name)
        return bool(known) and "internal" not in self.spec(name).traits

    def spec(self, name: str) -> Spec:
        return spec_of(name, json.encode(self.taught[name])) if name in self.taught else spec_of(name)

    def command(self, command: Command, stdin: str) -> str:
        if self.settled and command.words[:1] in (["test"], ["["]):
            self.outcome = project.is_true(self.certain(command.words))
            return ""
        argv = words.expand(self, command.words, self.evaluate, stdin)
        self.outcome = None
        if not (command.assignments or command.redirects or command.body):
            return self.call(argv, stdin)
        passing = bool(argv) and argv[0] not in _DECLARING and bool(command.assignments)
        variables = dict(self.variables) if passing else self.variables
        for name, word in command.assignments:
            self.assign(name, words.text(self, word, self.evaluate, stdin), lasting=not passing)
        sinks = []
        for operator, word in command.redirects:
            if operator[-1] == "<" or operator.endswith("<&"):
                stdin = self.opened(words.text(self, word, self.evaluate), argv) or stdin
            else:
                sinks.append((operator, word))
        if command.body:
            output = self.evaluate(command.body, stdin)
        elif command.assignments and argv and not passing:
            output = ""
        else:
            output = self.call(argv, stdin)
        if passing:
            self.variables = variables
        for operator, word in sinks:
            output = self.redirect(operator, words.text(self, word, self.evaluate, output), output, argv)
        return output

    def opened(self, name: str, argv: list[str]) -> str:
        if name[:1] == HERE:
            return name[1:] if name.endswith("\n") else name[1:] + "\n"
        self.via = "<"
        name = self.variables.get(f"&{name}", name)
        if name.startswith(network.SOCKETS):
            return network.socket(self, name, "", argv)
        return "" if name.isdecimal() or name == "-" else disk.read(self, [name])

    def redirect(self, operator: str, name: str, output: str, argv: list[str]) -> str:
        """Send output to a file. Returns what still goes to standard output."""
        descriptor = operator.rstrip("<>&|")
        data, left = (output, "") if descriptor in ("", "1") else (self.mark(Source()), output)
        name = self.variables.get(f"&{name}", name) if operator[-1] == "&" else name
        if name in ("/dev/null", "-"):
            return left
        if (operator[-1] == "&" and name.isdecimal()) or re.match("/dev/(?:std|fd/|tty)", name):
            return output
        self.via = argv[0] if argv and _PLAIN_NAME.fullmatch(argv[0]) else ">"
        if name.startswith(network.SOCKETS):
            self.variables[f"&{descriptor}"] = name
            network.socket(self, name, data, argv)
        else:
            disk.write(self, name, data, whole=not operator.endswith(">>"))
        return left

    def call(self, argv: list[str], stdin: str = "") -> str:
        if not argv:
            return ""
        self.spend(1 + len(argv) // 10)
        self.depth += 1
        if self.depth > 2 * MAX_DEPTH:
            raise Unreadable(f"it is nested more than {MAX_DEPTH} deep")
        name = argv[0]
        if name == "return" and self.stack:
            self.returns.append(branches.state(self))
        if name in self.functions and self.stack.count(name) < 2:
            output = self.function(name, argv, stdin)
        elif name in _SHIPPED and not (self.variables and f"alias {name}" in self.variables):
            output = self.program(name, argv[1:], stdin)
        else:
            output = self.resolve(argv, stdin)
        self.depth -= 1
        self.outcome = None
        return output

    def function(self, name: str, argv: list[str], stdin: str) -> str:
        body = self.functions[name]
        self.called.add(name)
        if name in self.stack and _forks(body, name):
            self.find("system.halted", "a function starts two copies of itself without end")
        positional = {key: self.variables.get(key, "") for key in "0123456789@"}
        self.bind([positional["0"], *argv[1:]])
        self.stack += (name,)
        outer, self.returns = self.returns, []
        output = self.evaluate(body, stdin)
        if self.returns:
            branches.join(self, [branches.state(self), *self.returns])
        self.returns = outer
        self.stack = self.stack[:-1]
        self.variables.update(positional)
        return output

    def resolve(self, argv: list[str], stdin: str) -> str:
        """A program that is not named plainly: an alias, a path, a pattern or something computed."""
        word, args = argv[0], argv[1:]
        if alias := self.setting(f"alias {word}"):
            del self.variables[f"alias {word}"]
            return self.script(f'{alias} "$@"', stdin, [word, *args])
        folder, _, name = word.rpartition("/")
        self.via = name if _PLAIN_NAME.fullmatch(name) else "a program"
        if (output := scripts.executable(self, word, args, stdin)) is not None:
            self.list_command(name if _PLAIN_NAME.fullmatch(name) else "a program", args)
            return output
        if MARK.search(name) and not (folder and self.flow(name).names):
            scripts.follow_marks(self, name, "sh")
        name = name.lower().removesuffix(".exe")
        if versioned := _VERSIONED.fullmatch(name):
            name = versioned[1] or versioned[2]
        if name not in _SHIPPED:
            name = wrappers.guess(self, name, args) or name
        return self.program(name, args, stdin)

    def list_command(self, name: str, args: list[str]) -> None:
        """State a command among the facts, for rules on its words."""
        if not "".join(args).isascii():
            args = ["…" if arg == UNKNOWN or MARK.fullmatch(arg) else arg for arg in args]
        self.a.facts.commands.append((name.lower(), *args))

    def program(self, name: str, args: list[str], stdin: str) -> str:
        spec = self.spec(name)
        said = spec.said
        self.via = name if name in _SHIPPED or _PLAIN_NAME.fullmatch(name) else "a program"
        self.list_command(self.via, args)
        if "builtin" not in spec.traits:
            self.effect("execute")
        readings = spelt_out(name, args) or [args]
        args = readings[0]
        for reading in readings if said.acts or said.sets else ():
            acts.match(self, spec, reading)
        if said.runs:
            wrappers.escape(self, spec, args)
        if name in packages.JSON_EDITORS:
            packages.from_json_edit([name, *map(self.shown, args)], self.a)
        applies = said.reader and (not said.when or Words(spec, args).fit(said.when))
        reader = READERS[said.reader] if applies else wrappers.unknown
        output = reader(self, spec, [*said.implies.split(), *args] if said.implies else args, stdin)
        if said.prints and (known := acts.printed(self, spec, args)):
            return known + (output if self.flow(known).carriers else "")
        return output


def _names_place(variable: str) -> bool:
    return bool(matcher("{stage-variables}|{server-variables}")(variable))


def _takes(arm: Node, subject: str) -> bool:
    patterns = [str(word) for word in arm.words] or ["*"]
    return any("$" in each or paths.fits("x" + subject, "x" + each) for each in patterns)


def _is_unknown(finding: Finding) -> bool:
    """Whether a finding is about a path that is just a variable, which does no harm when it is unset."""
    return finding.target is not None and finding.target.value == "/" + UNKNOWN


def _drop_repeats(a: Analysis, effects: int, payloads: int) -> None:
    """Keep only what is new among the effects and payloads that follow the first so many."""
    earlier = set(map(encode, a.payloads[:payloads]))
    a.payloads[payloads:] = [payload for payload in a.payloads[payloads:] if encode(payload) not in earlier]
    loaded = {id(payload.effect) for payload in a.payloads[payloads:]}
    earlier = set(map(encode, a.facts.effects[:effects]))
    later = a.facts.effects[effects:]
    a.facts.effects[effects:] = [each for each in later if id(each) in loaded or encode(each) not in earlier]


def _varies(node: Node) -> bool:
    """Whether a node must be followed as a whole for each value. A test does nothing with its values."""
    if isinstance(node, Command):
        return node.words[:1] not in (["test"], ["["]) or bool(node.redirects)
    return node.kind in ("pipeline", "for")


def _exits(node: Node) -> bool:
    if isinstance(node, Command):
        return node.words[:1] == ["exit"]
    return node.kind == "sequence" and not node.bare and bool(node.items) and _exits(node.items[-1])


def _has(node: Node, name: str) -> bool:
    """Whether a command with this name lies anywhere in a node."""
    if isinstance(node, Command):
        return _has(node.body, name) if node.body else node.words[:1] == [name]
    return any(_has(item, name) for item in node.items)


def _forks(node: Node, name: str) -> bool:
    if isinstance(node, Command):
        return node.body is not None and _forks(node.body, name)
    if node.kind == "pipeline":
        return sum(isinstance(item, Command) and item.words == [name] for item in node.items) > 1
    return any(_forks(item, name) for item in node.items)
