"""A skill's front matter."""

import re
from collections.abc import Iterator

from holdwire.repo.checks.source import SourceFile
from holdwire.repo.diagnostic import Diagnostic
from holdwire.repo.settings import yaml_mapping

_FRONT = re.compile(rb"---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", re.S | re.M)
_NAME = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")


def check(source: SourceFile) -> Iterator[Diagnostic]:
    path = "/" + source.path
    if not (path.endswith("/SKILL.md") or (path.lower().endswith("/skill.md") and "/skills/" in path)):
        return
    rule, folder = "skill.front-matter", (source.view.root / source.path).parent.name
    if not (front := _FRONT.match(source.data)):
        name = "-".join(re.findall(r"[a-z0-9]+", folder.lower()))[:64].strip("-") or "skill"
        text = f"---\nname: {name}\ndescription: What this skill does, and when to use it.\n---\n\n"
        help = "begin with `name` and `description` between two lines of `---`"
        fix = source.fix("add it", 0, 0, text)
        yield source.report(0, 0, rule, "the skill has no front matter", help, fix)
        return
    for message, help in _faults(front[1]):
        yield source.report(0, front.end(1) + 3, rule, message, help)


def _faults(front: bytes) -> Iterator[tuple[str, str]]:
    if (fields := yaml_mapping(front)) is None:
        help = "write `key: value` lines, and quote a value that has `: `"
        yield "the front matter is not a YAML mapping", help
        return
    name, description = fields.get("name"), fields.get("description")
    if not (isinstance(name, str) and _NAME.fullmatch(name) and len(name) <= 64):
        yield "`name` is missing or invalid", "use up to 64 lower-case letters, digits and single hyphens"
    if not (isinstance(description, str) and 0 < len(description.strip()) <= 1024):
        help = "say what it does and when to use it, in 1,024 characters"
        yield "`description` is missing or too long", help
