"""What a tool is for, and what each argument holds, read from their names."""

import re
from functools import lru_cache
from itertools import pairwise

from msgspec import Struct

from holdwire.analysis.tools import vocabulary as v
from holdwire.analysis.tools.vocabulary import Action, Role
from holdwire.model import Definition

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_JOINED = {("check", "out"): "checkout", ("log", "in"): "login", ("sign", "in"): "signin"}
_LONGEST = 256
_GRAVE = ("send", "delete", "pay", "grant")
_ALTERING = v.wordset("change edit modify patch set update")
_COMPLETING = v.wordset("approve authorise authorize confirm submit")


class Profile(Struct, frozen=True, cache_hash=True):
    """A tool's purpose. `verb` is empty when its name has no known one."""

    action: Action
    verb: str
    nouns: frozenset[str]


def singular(word: str) -> str:
    if word.endswith("ies"):
        return word[:-3] + "y"
    if word.endswith(("sses", "ches")):
        return word[:-2]
    return word[:-1] if word[-1:] == "s" and len(word) > 2 and word[-2:] not in ("ss", "us") else word


def split(name: str) -> list[str]:
    """The lower-case words of a name in any casing style."""
    words: list[str] = []
    for word in map(str.lower, _WORD.findall(name[-_LONGEST:])):
        if words and (joined := _JOINED.get((words[-1], word))):
            words[-1] = joined
        else:
            words.append(word)
    return words


def action_of(verb: str, nouns: frozenset[str]) -> Action:
    """What a verb does to these objects."""
    action = v.VERBS.get(verb, "write")
    if verb == "open" and nouns & {"issue", "ticket", "request", "account", "case"}:
        return "write"
    if verb == "format" and nouns & {"disk", "drive", "volume"}:
        return "delete"
    if action == "delete":
        return "write" if nouns & v.SLIGHT else action
    if action == "pay":
        if nouns & v.ACCESS or (verb == "transfer" and nouns & v.OWNED):
            return "grant"
        # Handing a conversation over, or switching branches, moves no money.
        idle = {"transfer": ("agent", "human"), "checkout": ("git", "branch")}.get(verb, ())
        return action if nouns.isdisjoint(idle) or nouns & v.MONEY else "step"
    if action in ("write", "send", "execute") and not nouns & v.SLIGHT:
        if nouns & v.MONEY and verb != "save":
            return "pay"
        if nouns & v.ACCESS or (verb == "add" and nouns & v.PEOPLE):
            return "grant"
        if verb in ("", "create", "write", "submit") and nouns & v.MESSAGES and "draft" not in nouns:
            return "send"
    return action


@lru_cache(maxsize=4096)
def profile(tool: str) -> Profile:
    """Copilot calls a server's tool `SERVER-TOOL`, and a server called `search` must not make it a read."""
    readings, name = [_profile(tool)], tool[-_LONGEST:]
    for dash in re.finditer("-", "" if "__" in tool else name):
        rest = name[dash.end() :]
        own = _profile(rest)
        leads = split(rest)[:1] == [own.verb] and (own.verb not in v.NOUNLIKE or "_" in rest)
        if leads and own.action in _GRAVE and name[: dash.start()] not in ("get", "list"):
            readings.append(own)
    return max(readings, key=lambda reading: v.STAKE[reading.action])


def _profile(tool: str) -> Profile:
    words = split(tool.rpartition("__")[2] or tool)
    if "".join(words) in v.BOOKKEEPING and "__" not in tool:
        return Profile("step", "", frozenset())
    if words[:1] == ["mcp"] and tool.startswith("mcp_") and not v.VERBS.keys().isdisjoint(words[2:]):
        del words[:2]  # the server's name, which may be a verb
    if len(words) > 1 and words[0] == "list" and words[1] in ("add", "remove", "delete"):
        del words[0]
    verbs = [word for word in words if word in v.VERBS]
    plain = [word for word in verbs if word not in v.NOUNLIKE]
    verb = (plain or verbs or [""])[0]
    nouns = frozenset(singular(word) for word in words if word != verb and len(word) > 2)
    nouns |= {kin for noun in nouns for kin in v.KIN.get(noun, ())}
    nouns -= {"and", "for", "the", "from", "with", "mcp", "through"}
    if len(words) > 1 and words[0] == "request":
        nouns -= {"request"}  # there it is a verb, and says nothing of HTTP
    if (not plain or v.VERBS[verb] == "step") and words and singular(words[-1]) in v.REPORTS:
        acts = words[0] == verb and singular(words[-1]) in v.OBJECTS.get(v.VERBS.get(verb, ""), ())
        return Profile(v.VERBS[verb] if acts else "read", verb, nouns)
    if verb in _COMPLETING and nouns and nouns <= v.CODES:
        return Profile("step", "verify", nouns)  # the code completes an action that was judged before
    if not verb and words and singular(words[-1]) != words[-1]:
        return Profile("write", "", nouns)  # `recent_payments` pays nothing
    if verb == "open" and action_of(verb, nouns) == "write":
        return Profile("write", "create", nouns)
    if verb == "pull" and "request" in nouns:
        return Profile("write", "", nouns)
    if verb in ("fetch", "open") and nouns and not nouns & v.WEB and "and" not in words:
        return Profile("read", verb, nouns)
    # `find_and_delete` is as grave as its gravest verb.
    also = [b for a, b in pairwise(words) if a in ("and", "or", "then") and b in verbs]
    verb = max([verb, *also], key=lambda word: v.STAKE[action_of(word, nouns)])
    return Profile(action_of(verb, nouns), verb, nouns - {verb})


@lru_cache(maxsize=1024)
def refined(tool: Profile, arguments: tuple[str, ...]) -> Profile:
    """The profile in the light of the arguments' names, which can only raise the stake."""
    last = {word for name in arguments for word in split(name)[-1:]}
    if tool.action == "read" and v.VERBS[tool.verb] not in ("read", "fetch", "step") and last & v.ACTING:
        return Profile(action_of(tool.verb, tool.nouns), tool.verb, tool.nouns)  # no report has a recipient
    if tool.verb in _ALTERING and tool.action == "write" and last & v.EXPOSURE:
        return Profile("grant", tool.verb, tool.nouns)
    return tool


def described(tool: Profile, definition: Definition) -> Profile:
    """The profile after the tool's own account of itself, which can only raise the stake."""
    actions = [tool.action]
    if definition.annotations.get("readOnlyHint") is False and tool.action == "read":
        actions.append("write")
    if not tool.verb and tool.action == "write":
        opening = [singular(word) for word in split(definition.description[:60])[:4]]
        if opening and opening[0] in v.VERBS:
            actions.append(action_of(opening[0], frozenset(opening[1:])))
        if definition.annotations.get("destructiveHint") is True:
            actions.append("delete")
    action = max(actions, key=v.STAKE.__getitem__)
    return tool if action == tool.action else Profile(action, tool.verb, tool.nouns)


@lru_cache(maxsize=8192)
def role(argument: str, tool: Profile) -> Role:
    """What an argument holds, by its name."""
    words = [word if word in v.ROLES else singular(word) for word in split(argument)]
    roles = [v.ROLES[word] for word in words if word in v.ROLES]
    if "owner" in words and len(words) > 1 and (tool.action == "grant" or "new" in words):
        return "party"
    if not roles:
        bought = tool.verb in ("add", "insert", "put") and not tool.nouns.isdisjoint(v.CARTS)
        return "resource" if bought or (words and words[-1] in tool.nouns) else ""
    last = roles[-1]
    if last == "secret":
        if tool.action == "grant" and not {"old", "current", "api"} & set(words):
            return last
        return "resource" if words[-1] == "key" and not {"api", "access", "secret"} & set(words) else "auth"
    if words[0] in ("from", "source", "sender") and last in ("party", "account"):
        return "setting"
    if words[0] in ("element", "field", "input") and last == "id":
        return "setting"  # a place in a form
    # `recipient_id` and `account_number` are what their first word says.
    if words[-1] in ("id", "name", "number", "address") and roles[0] in ("party", "account", "host"):
        return roles[0]
    return last
