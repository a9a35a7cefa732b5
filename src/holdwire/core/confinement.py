"""The fact `confined`: what a finding is about would stay in the sandbox that the session's tools run in.

Only `holdwire run` gives its guard a `Confinement`, and only that run's sandbox reaches that guard. No
argument, variable or context of a call can state the fact, or take it away.
"""

from msgspec import Struct
from msgspec.structs import replace

from holdwire.analysis.paths import UNKNOWN, is_pattern
from holdwire.model import Analysis, Finding

# The clients' own tools. Another, such as an MCP server's, may act on a different machine.
_LOCAL_TOOLS = frozenset(
    {"Bash", "Shell", "Write", "Edit", "apply_patch", "bash", "create", "edit", "exec_command", "shell",
     "run_shell_command", "write_file"}
)  # fmt: skip
_ON_FILES = frozenset({"loss.files", "loss.replaced"})
_ON_MACHINE = frozenset(
    {"agent.unchecked", "persistence.scheduled", "privilege.raised", "process.swept", "system.halted"}
)
_ON_CODE = frozenset({"code.downloaded", "code.generated", "code.remote"})


class Confinement(Struct, frozen=True):
    shared: tuple[str, ...]  # the folders in which a write reaches the outside
    has_sockets: bool  # the policy has let in a socket, such as Docker's
    undoable: bool  # the workspace was saved first, and pushes are kept to a branch

    def mark(self, analysis: Analysis) -> None:
        if self.has_sockets or analysis.call.tool not in _LOCAL_TOOLS:
            return
        effects, findings = analysis.facts.effects, analysis.facts.findings
        is_local = not any(
            effect.kind in ("send", "fetch", "grant", "pay")
            or any(
                target.host or target.zone == "remote" or target.kind == "resource"
                for target in effect.targets
            )
            for effect in effects
        )
        for number, finding in enumerate(findings):
            if (
                (finding.kind in _ON_FILES and is_local and self._is_out_of_reach(finding))
                or (finding.kind in _ON_MACHINE and is_local)
                or (finding.kind in _ON_CODE and self.undoable)
            ):
                findings[number] = replace(finding, facts=(*finding.facts, "confined"))

    def _is_out_of_reach(self, finding: Finding) -> bool:
        target = finding.target
        if not target or target.kind != "path" or target.zone == "remote":
            return False
        path = target.value.rstrip("/") + "/"
        overlaps = any(path.startswith(each + "/") or (each + "/").startswith(path) for each in self.shared)
        return not (overlaps or is_pattern(path) or UNKNOWN in path)
