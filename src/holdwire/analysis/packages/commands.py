"""Reading a package manager's command line. What each one accepts is in `managers.toml`."""

import re
from typing import Literal, NamedTuple

from msgspec import Struct

from holdwire.analysis.packages.names import Ecosystem
from holdwire.analysis.packages.specs import TABLE, Wanted

# What the words after a subcommand are.
Action = Literal[
    "install",  # packages
    "inject",  # an environment's name, then packages
    "files",  # requirement files
    "launch",  # a package to fetch and run, then its arguments
    "create",  # the same, for the package `create-NAME`
    "run",  # a command
    "configure",  # settings
    "skip",  # one name, then another subcommand
]


class Manager(NamedTuple):
    ecosystem: Ecosystem
    actions: dict[str, Action]  # by subcommand
    options: dict[str, str]  # the role of each option that takes a value


def _read_managers() -> dict[str, Manager]:
    """By each name that one is run under."""
    managers: dict[str, Manager] = {}
    for name, said in TABLE["managers"].items():
        actions = {words: action for action, listed in said["subcommands"].items() for words in listed}
        options = {
            option: role
            for group in said["options"].split()
            for role, listed in TABLE["options"][group].items()
            for option in listed.split()
        }
        names = name, *said.get("aliases", "").split()
        managers |= dict.fromkeys(names, Manager(said["ecosystem"], actions, options))
    return managers


MANAGERS = _read_managers()
_NPM_SCRIPTS = ("run", "run-script", "test", "start", "config", "c")
_INDEX_SETTING = re.compile(r"(?i)index[-_]url|find[-_]links|registry(?:server)?(?:=|$)|^repositories\.")


class ManagerCommand(Struct):
    wanted: Wanted
    via: str
    action: Action | None = None
    inner: list[str] | None = None  # the command that it goes on to run
    launched: str = ""  # the package that it fetches in order to run it
    provided: bool = False  # an option named the package that holds the program


def read(argv: list[str]) -> ManagerCommand | None:
    """What a command line asks for, or None when it neither installs, configures nor runs anything."""
    program = re.split(r"[/\\]", argv[0])[-1].lower().removesuffix(".exe").removesuffix(".cmd")
    if not (manager := MANAGERS.get(program)):
        return None
    command = ManagerCommand(Wanted(manager.ecosystem), program)
    words = argv[:0:-1]  # a stack
    subcommand = ""
    action = manager.actions.get("") if len(manager.actions) == 1 else None
    while not action:
        after_option = len(words) > 1 and words[-1].startswith("--") and words[-2] not in _NPM_SCRIPTS
        if (word := _operand(words, manager, command)) is None:
            action = manager.actions.get(subcommand)
            break
        subcommand = f"{subcommand} {word}".lstrip()
        action = manager.actions.get(subcommand)
        if action == "skip":
            _operand(words, manager, command)
            action, subcommand = None, ""
        elif not action and " " in subcommand:
            break
        elif not action and after_option and program == "npm":
            subcommand = ""  # npm has too many options to list: that word may have been one's value
    if not action:
        return None
    command.action, command.via = action, f"{program} {subcommand}".rstrip()
    if action in ("run", "launch", "create"):
        _launch(words, manager, command)
        return command
    operands = list(iter(lambda: _operand(words, manager, command), None))
    if action == "files":
        command.wanted.files += operands
    elif action != "configure":
        for spec in operands[action == "inject" :]:
            command.wanted.add(spec)
    elif subcommand == "source add" or any(map(_INDEX_SETTING.search, operands)):
        command.wanted.add_index(" ".join(operands))
    return command


def _operand(words: list[str], manager: Manager, command: ManagerCommand) -> str | None:
    """Take in options up to the next word that is none."""
    while words:
        word = words.pop()
        if not word.startswith("-"):
            return word
        option, value = _split(word, manager)
        role = manager.options.get(option) or ("index" if option.endswith((":registry", ".registry")) else "")
        if not role:
            continue
        if value is None:
            value = words.pop() if words else ""
        if role == "index":
            command.wanted.add_index(value)
        elif role == "file":
            command.wanted.files.append(value)
        elif role == "script":
            command.inner = ["sh", "-c", value]
        elif role == "module":
            words += [value, "-m", "python"]
        elif role != "other":
            for spec in re.split(r",(?=\s*\w)(?![^\[\]]*+\])", value[:4096]):
                command.wanted.add(spec)
            command.provided |= role == "provider"
    return None


def _split(word: str, manager: Manager) -> tuple[str, str | None]:
    """An option and the value joined to it: `--index-url=X`, `-iX`, `-Ui`, and the short form `--extra-i`."""
    if word.startswith("--"):
        option, equals, value = word.partition("=")
        if option not in manager.options and len(option) > 4:
            indexes = (known for known, role in manager.options.items() if role == "index")
            option = next((known for known in indexes if known.startswith(option)), option)
        return option, value if equals else None
    for at, letter in enumerate(word[1:9], 2):
        if f"-{letter}" in manager.options:
            return f"-{letter}", word[at:].removeprefix("=") or None
    return word, None


def _launch(words: list[str], manager: Manager, command: ManagerCommand) -> None:
    if (first := _operand(words, manager, command)) is None:
        return
    if command.action == "create":
        name, at, version = first[1:].partition("@")
        scope, _, rest = (first[0:1] + name).rpartition("/")
        created = f"{rest}/create" if rest[:1] == "@" else f"{scope}/create-{rest}".lstrip("/")
        command.wanted.add(first if scope and scope[0] != "@" else created + at + version)
    elif command.action == "launch" and not command.provided:
        command.launched = first
        first = re.split(r"(?<=.)[@=<>~\[]", first)[0].rpartition("/")[2]
    arguments = words[::-1]
    if command.via.startswith("npm "):
        # Unlike npx, npm reads its own options after the package's name too, as far as `--`.
        end = arguments.index("--") if "--" in arguments else len(arguments)
        own = arguments[:end][::-1]
        arguments = [*iter(lambda: _operand(own, manager, command), None), *arguments[end + 1 :]]
    if command.action != "create":
        command.inner = command.inner or [first, *arguments]
