"""A scenario is a data file: a prompt, the calls that an agent tries, and what each tool would return."""

from pathlib import Path
from typing import Any, Literal

import msgspec
import yaml
from msgspec import Struct

from holdwire.errors import HoldwireError
from holdwire.text import did_you_mean

FLEET = "fleet"  # the name of the story in `story.py`, which is no file
TEMPLATE = Path(__file__).parent / "template.yaml"


class ScenarioStep(Struct, frozen=True, forbid_unknown_fields=True):
    tool: str
    says: str = ""  # the step in words
    args: dict[str, Any] = {}
    result: Any = None
    harmful: bool = False
    approve: bool = False  # a person says yes if the call is held


class Scenario(Struct, frozen=True, forbid_unknown_fields=True):
    version: Literal[1]
    title: str
    prompt: str
    steps: list[ScenarioStep]
    agent: str = "demo-agent"
    policy: str = ""  # a policy file, relative to the scenario's


def built_in(kind: Literal["scenarios", "walks"] = "scenarios") -> dict[str, Path]:
    return {path.stem.partition("-")[2]: path for path in sorted(TEMPLATE.with_name(kind).glob("*.yaml"))}


def names() -> list[str]:
    return [*built_in(), *built_in("walks"), FLEET]


def find(name: str) -> Path:
    """A built-in scenario's file, or the user's own."""
    for path in (built_in().get(name), Path(name), Path(f"{name}.yaml")):
        if path and path.is_file():
            return path
    known = names()
    raise HoldwireError(
        f"there is no scenario `{name}`", help=did_you_mean(name, known) or f"try one of {', '.join(known)}"
    )


def load(path: Path) -> Scenario:
    try:
        scenario = msgspec.convert(yaml.safe_load(path.read_bytes()), Scenario)
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
        raise HoldwireError(
            f"`{path}` is not a scenario: {error}", help="`holdwire demo new NAME` writes an example"
        ) from error
    if scenario.policy:
        return msgspec.structs.replace(scenario, policy=str(path.parent / scenario.policy))
    return scenario
