"""The gate's settings in a repository."""

from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Literal

import yaml
from msgspec import Struct

from holdwire.analysis.globs import matcher
from holdwire.repo.view import FileTree

FILE = "holdwire-repo.yaml"
STARTER = """\
# Settings of `holdwire repo`. Every key but `version` may be left out.
version: 1
# ignore: [generated/]                    # paths that no check reads
# rules: {spelling.*: warning}            # error, warning or ignore, by rule or engine
# words: []                               # spellings to accept
# imports: []                             # modules that need no declaration
# frozen: [golden/]                       # to freeze, beside tests, specs and settings
# boundaries:
#   - {files: [src/domain], forbid: [src/web, django], reason: the domain knows no web}
"""
VENDORED = ("node_modules", "vendor", "_vendor", "third_party", ".venv")  # folders

Level = Literal["error", "warning", "ignore"]


class Boundary(Struct, frozen=True, forbid_unknown_fields=True):
    files: tuple[str, ...]
    forbid: tuple[str, ...]
    reason: str = ""


class RepoSettings(Struct, frozen=True, forbid_unknown_fields=True):
    version: Literal[1]
    ignore: tuple[str, ...] = ()
    rules: dict[str, Level] = {}
    words: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()
    frozen: tuple[str, ...] = ()
    boundaries: tuple[Boundary, ...] = ()

    def ignores(self, path: str) -> bool:
        return bool(self.ignore and matcher(self.ignore)(path))

    def level(self, rule: str) -> Level | None:
        """The last entry that names a rule, or its engine or family, stands."""
        for glob, level in reversed(self.rules.items()):
            if fnmatchcase(rule, glob) or rule.startswith((glob + "/", glob + ".")):
                return level
        return None


def is_vendored(path: str) -> bool:
    """Whether it is another project's code, or minified. Such a file is read only for secrets."""
    return bool(matcher((*VENDORED, "*.min.js", "*.min.css"))(path))


def load(view: FileTree) -> RepoSettings:
    text = view.document(FILE).data.decode(errors="replace")
    return RepoSettings(1) if text in ("", STARTER) else _parse(text)


@lru_cache(maxsize=16)
def _parse(text: str) -> RepoSettings:
    from holdwire.policy.reader import YamlFile
    from holdwire.policy.shape import fit

    return fit(YamlFile(text, FILE), RepoSettings)


def yaml_mapping(text: str | bytes) -> dict[Any, Any] | None:
    """Another tool's YAML, if it is a mapping."""
    try:
        document = yaml.safe_load(text)
    except Exception:  # a tag that does not fit its value, as in `!!bool maybe`, can raise nearly anything
        return None
    return document if isinstance(document, dict) else None
