"""The file effects of a patch: a unified diff, or the `*** Begin Patch` format of Codex and Copilot."""

import re

from holdwire.analysis.shell import disk, loss
from holdwire.analysis.shell.run import MARK, Run

_HEADER = re.compile(
    r"^[ \t]*\*\*\* (Add File|Update File|Delete File|Move to):(.+)|^--- (.+)\n\+\+\+ (.+)|^rename (?:from"
    r"|to) (.+)",
    re.M,
)
_ADDED = re.compile(r"^\+(.*\n?)", re.M)
_REMOVED = re.compile(r"^-(.*\n?)", re.M)


def apply(run: Run, patch: str) -> None:
    run.spend(patch.count("\n") // 50)
    headers = []
    for header in _HEADER.finditer(patch):
        run.spend()
        headers.append(header)
    previous = ""
    for header, end in zip(headers, [*(h.start() for h in headers[1:]), len(patch)], strict=False):
        action, name, before, after, renamed = header.groups()
        body = patch[header.end() : end]
        if action is None:
            action = "Delete File" if _name(after or "") == "/dev/null" else "Update File"
            action = "Add File" if _name(before or "") == "/dev/null" else action
            name = renamed or _name(before if action == "Delete File" else after)
        name = name.strip()
        if action == "Delete File":
            disk.delete(run, name, deep=False)
            continue
        added = "".join(_ADDED.findall(body))
        if action == "Move to":
            added = disk.read(run, [previous]) + added
            if (landing := run.path(name)).zone == "workspace":
                loss.overwriting(run, landing)
        disk.write(run, name, added, whole=action == "Add File", old="".join(_REMOVED.findall(body)))
        previous = name


def text_of(run: Run, data: str, *, own: bool = False) -> str:
    """Data with the text of the files that it came from; with `own`, only the session's files."""

    def text(mark: re.Match[str]) -> str:
        path = run.source(mark[0]).file
        content = run.recall(path)
        text = content.text if content and (own or content.whole) else "" if own else disk.on_disk(run, path)
        run.spend(1 + len(text or "") // 1000)
        return text or ""

    return MARK.sub(text, data)


def _name(label: str) -> str:
    name = label.partition("\t")[0].strip().strip('"')
    return name[2:] if name.startswith(("a/", "b/")) else name
