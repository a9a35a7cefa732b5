"""Secrets that one commit adds and a later one removes: a push shares them all the same."""

from collections.abc import Iterator

from msgspec.structs import replace

from holdwire.repo import checks
from holdwire.repo.baseline import introduced
from holdwire.repo.changes import ChangeSet
from holdwire.repo.diagnostic import Diagnostic
from holdwire.repo.settings import RepoSettings
from holdwire.repo.view import FileTree


def buried_secrets(
    change: ChangeSet, settings: RepoSettings, reported: list[Diagnostic]
) -> Iterator[Diagnostic]:
    """Each secret once, at the commit that added it, unless it is among those `reported` already."""

    def check(view: FileTree, paths: list[str]) -> Iterator[Diagnostic]:
        return checks.secrets_in(view, [path for path in paths if not settings.ignores(path)], settings)

    seen = {each.subject for each in reported if each.severity == "error"}
    for commit, step in change.steps():
        found = [each for each in check(step.new, step.paths) if each.severity == "error"]
        for each in introduced(found, check, step):
            if each.subject not in seen:
                seen.add(each.subject)
                help = "take it out of that commit, as with `git rebase -i`, and replace it if it was shared"
                yield replace(each, message=f"{each.message}, in commit {commit[:12]}", help=help, fix=None)
