"""Which models to ask, and within what limits. The environment or a saved choice says so, never a policy."""

import math
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from holdwire.errors import HoldwireError
from holdwire.home import MODEL_FILE, write_atomic

Reviewer = Callable[[list[dict[str, Any]]], str | Awaitable[str]]

PREFIX = "HOLDWIRE_MODEL"
CLAUDE_CODE = "claude-code"
REVIEW_SECONDS = 20  # a capable model that reads a session needs longer than a verdict on a hold may take
PRESETS = {
    "akashml": "https://api.akashml.com/v1",
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com/v1",
    CLAUDE_CODE: CLAUDE_CODE,
    "ollama": "http://127.0.0.1:11434/v1",
    "llama.cpp": "http://127.0.0.1:8080/v1",
}
_SWITCH = {"on": True, "true": True, "1": True, "off": False, "false": False, "0": False}


class Model(NamedTuple):
    id: str
    url: str
    key: str = ""
    anthropic: bool = False  # it speaks the Messages API
    headers: tuple[tuple[bytes, bytes], ...] = ()  # that prove who asks, in the place of a key
    function: Reviewer | None = None  # in the place of a URL

    def __repr__(self) -> str:
        return f"Model({self.id!r})"


# The proxy has no key of its own. This is the model as the request in hand could reach it.
LENT: ContextVar[Model | None] = ContextVar("holdwire_model", default=None)


class Choice(Struct, frozen=True):
    """What `holdwire model use` saves."""

    endpoint: str
    model: str
    key: str
    anthropic: bool
    release: bool
    version: Literal[1] = 1

    def over(self, env: Mapping[str, str]) -> dict[str, str]:
        """The endpoint is taken whole, so that its key goes nowhere else. The switches yield to `env`."""
        switches = {"_REVIEW": "on", "_RELEASE": str(self.release), "_JUDGE": str(_names_model(env))}
        given = {k.removeprefix(PREFIX): v for k, v in env.items() if k.startswith(PREFIX) and v.strip()}
        saved = {"_URL": self.endpoint, "": self.model, "_KEY": self.key, "_ANTHROPIC": str(self.anthropic)}
        return {PREFIX + name: value for name, value in (switches | given | saved).items()}


class Powers(NamedTuple):
    """What the model is asked about."""

    judge: bool = True  # every hold and alert
    review: bool = False  # marked calls
    release: bool = False  # and whether the built-in heuristics' holds may run


class ModelSettings(Struct, frozen=True):
    models: tuple[Model, ...]  # in the order that they are tried
    seconds: float = 2.5  # for a verdict
    writing_seconds: float = 120  # for any other answer
    confidence: float = 0.8  # from which a verdict acts
    quorum: bool = False
    concurrency: int = 8
    daily_usd: float = 5.0
    daily_tokens: int = 5_000_000  # the cap that also binds a model with no price


def _names_model(env: Mapping[str, str]) -> bool:
    return bool(env.get(f"{PREFIX}_URL", "").strip())


def is_configured(home: Path) -> bool:
    return _names_model(os.environ) or (home / MODEL_FILE).exists()


def save(home: Path, choice: Choice) -> Path:
    write_atomic(path := home / MODEL_FILE, msgspec.json.encode(choice))
    return path


def variables(home: Path) -> Mapping[str, str]:
    """The environment, with the saved choice if there is one."""
    try:
        return msgspec.json.decode((home / MODEL_FILE).read_bytes(), type=Choice).over(os.environ)
    except FileNotFoundError:
        return os.environ
    except (OSError, ValueError) as error:
        problem = f"`{home / MODEL_FILE}` cannot be read: {error}"
        raise HoldwireError(problem, "run `holdwire model use` again, or `holdwire model off`") from None


def powers(env: Mapping[str, str]) -> Powers:
    return Powers(_switch(env, "JUDGE", True), _switch(env, "REVIEW", False), _switch(env, "RELEASE", False))


def _switch(env: Mapping[str, str], name: str, default: bool, prefix: str = PREFIX) -> bool:
    given = env.get(f"{prefix}_{name}", "").strip().lower()
    if given and given not in _SWITCH:
        raise HoldwireError(f"{prefix}_{name} is `{given}`", "set it to `on` or `off`")
    return _SWITCH.get(given, default)


def _number(env: Mapping[str, str], name: str, default: float, least: float, most: float) -> float:
    given = env.get(f"{PREFIX}_{name}", "").strip()
    try:
        number = float(given or default)
    except ValueError:
        number = math.nan
    if not least <= number <= most:
        raise HoldwireError(f"{PREFIX}_{name} is `{given}`", f"set a number from {least:g} to {most:g}")
    return number


def _endpoint(env: Mapping[str, str], prefix: str) -> list[Model]:
    url, ids, key = (env.get(prefix + suffix, "").strip() for suffix in ("_URL", "", "_KEY"))
    anthropic = _switch(env, "ANTHROPIC", False, prefix) or url.lower() == "anthropic"
    url = PRESETS.get(url.lower(), url).rstrip("/")
    names = [id.strip() for id in ids.split(",") if id.strip()]
    if not (url == CLAUDE_CODE or re.fullmatch(r"https?://[^@?]*", url, re.IGNORECASE)):
        raise HoldwireError(  # it is not quoted, as it may hold a key
            f"{prefix}_URL names no endpoint" if url else f"{prefix}_URL is not set",
            f"set it to a plain URL that ends in /v1, or to one of {', '.join(PRESETS)}",
        )
    if not names:
        raise HoldwireError(f"{prefix} is not set", "set it to a model's id, as the endpoint lists it")
    if not (key.isascii() and key.isprintable()):
        raise HoldwireError(f"{prefix}_KEY holds a character that no key has", "copy the key again")
    return [Model(name, url, key, anthropic) for name in names]


def load(env: Mapping[str, str], only: Model | None = None) -> ModelSettings:
    """`only` is a reviewing model that the program itself has chosen."""
    further = [p for n in range(2, 10) if env.get(p := f"{PREFIX}_{n}") or env.get(f"{p}_URL")]
    named = [only] if only else [model for prefix in (PREFIX, *further) for model in _endpoint(env, prefix)]
    models = tuple(dict.fromkeys(named))
    usual = ModelSettings(models)
    seconds = REVIEW_SECONDS if only or powers(env).review else usual.seconds
    quorum = not only and _switch(env, "QUORUM", False)
    if quorum and len({model.id for model in models}) < max(2, len(models)):
        help = f"list them: {PREFIX}=first,second"
        raise HoldwireError("a quorum needs two models or more, all different", help)
    return ModelSettings(
        models,
        # A hook must answer before its client gives up.
        _number(env, "SECONDS", seconds, 0.05, 30),
        _number(env, "WRITING_SECONDS", usual.writing_seconds, 1, 3600),
        _number(env, "CONFIDENCE", usual.confidence, 0.5, 1),
        quorum,
        int(_number(env, "CONCURRENCY", usual.concurrency, 1, 256)),
        _number(env, "DAILY_USD", usual.daily_usd, 0, 1e6),
        int(_number(env, "DAILY_TOKENS", usual.daily_tokens, 0, 1e12)),
    )
