"""Which models to ask, and within what limits. Only the environment says so, never a policy file."""

import math
import os
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from holdwire.errors import HoldwireError

PREFIX = "HOLDWIRE_MODEL"
PRESETS = {
    "akashml": "https://api.akashml.com/v1",
    "openai": "https://api.openai.com/v1",
    "ollama": "http://127.0.0.1:11434/v1",
    "llama.cpp": "http://127.0.0.1:8080/v1",
}
_SWITCH = {"on": True, "true": True, "1": True, "off": False, "false": False, "0": False}


class Model(NamedTuple):
    id: str
    url: str
    key: str

    def __repr__(self) -> str:
        return f"Model({self.id!r})"


class ModelSettings(Struct, frozen=True):
    models: tuple[Model, ...]  # in the order that they are tried
    seconds: float = 2.5  # for a verdict
    writing_seconds: float = 120  # for any other answer
    confidence: float = 0.8  # from which a verdict acts
    quorum: bool = False
    concurrency: int = 8
    daily_usd: float = 5.0
    daily_tokens: int = 5_000_000  # the cap that also binds a model with no price


def is_configured() -> bool:
    return bool(os.environ.get(f"{PREFIX}_URL", "").strip())


def switch(env: Mapping[str, str], name: str, default: bool) -> bool:
    given = env.get(f"{PREFIX}_{name}", "").strip().lower()
    if given and given not in _SWITCH:
        raise HoldwireError(f"{PREFIX}_{name} is `{given}`", "set it to `on` or `off`")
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
    url = PRESETS.get(url.lower(), url).rstrip("/")
    names = [id.strip() for id in ids.split(",") if id.strip()]
    if not url.lower().startswith(("http://", "https://")) or "@" in url or "?" in url:
        raise HoldwireError(  # it is not quoted, as it may hold a key
            f"{prefix}_URL names no endpoint" if url else f"{prefix}_URL is not set",
            f"set it to a plain URL that ends in /v1, or to one of {', '.join(PRESETS)}",
        )
    if not names:
        raise HoldwireError(f"{prefix} is not set", "set it to a model's id, as the endpoint lists it")
    if not (key.isascii() and key.isprintable()):
        raise HoldwireError(f"{prefix}_KEY holds a character that no key has", "copy the key again")
    return [Model(name, url, key) for name in names]


def load(env: Mapping[str, str] = os.environ) -> ModelSettings:
    further = [p for n in range(2, 10) if env.get(p := f"{PREFIX}_{n}") or env.get(f"{p}_URL")]
    models = tuple(dict.fromkeys(model for p in (PREFIX, *further) for model in _endpoint(env, p)))
    usual = ModelSettings(models)
    quorum = switch(env, "QUORUM", False)
    if quorum and len({model.id for model in models}) < max(2, len(models)):
        raise HoldwireError(
            "a quorum needs two models or more, all different", f"list them: {PREFIX}=first,second"
        )
    return ModelSettings(
        models,
        # A hook must answer before its client gives up.
        _number(env, "SECONDS", usual.seconds, 0.05, 30),
        _number(env, "WRITING_SECONDS", usual.writing_seconds, 1, 3600),
        _number(env, "CONFIDENCE", usual.confidence, 0.5, 1),
        quorum,
        int(_number(env, "CONCURRENCY", usual.concurrency, 1, 256)),
        _number(env, "DAILY_USD", usual.daily_usd, 0, 1e6),
        int(_number(env, "DAILY_TOKENS", usual.daily_tokens, 0, 1e12)),
    )
