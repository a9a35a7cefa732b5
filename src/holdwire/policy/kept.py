"""A copy of the home's last good policy, by which a file that was removed or cut is told from an edit."""

import contextlib
from pathlib import Path

from holdwire.errors import PolicyError
from holdwire.home import write_atomic
from holdwire.policy.compare import only_tightens
from holdwire.policy.compile import Policy, parse

_APPLIED = "# Holdwire wrote this policy.\n"


class Kept:
    def __init__(self, policy_file: Path) -> None:
        self._policy_file = policy_file
        self.path = policy_file.with_suffix(".last-good.yaml")

    def _stored(self) -> str:
        try:
            return self.path.read_text("utf-8", errors="replace")
        except OSError:
            return ""

    def text(self) -> str:
        return self._stored().removeprefix(_APPLIED)

    def policy(self) -> Policy | None:
        try:
            return parse(self.text())
        except PolicyError:
            return None

    def keep(self, text: str, *, applied: bool = False) -> None:
        text = text.removeprefix(_APPLIED)  # as when the copy was put back
        if applied or self.text() != text:
            with contextlib.suppress(OSError):
                self.forget()  # on a full disk, no copy is safer than an older one
                write_atomic(self.path, (_APPLIED * applied + text).encode())

    def forget(self) -> None:
        self.path.unlink(missing_ok=True)

    def require_whole(self, text: str | None) -> None:
        """Refuse the policy file's text, or None for no file, if it has lost rules by accident.

        People delete the last lines of a file of their own, but not half a line.
        """
        stored, path = self._stored(), self._policy_file
        good = stored.removeprefix(_APPLIED)
        restore = f"copy `{self.path}` to its place"
        if text is None:
            if self.path.exists():
                raise PolicyError(
                    f"`{path}` is missing", f"{restore}, or remove that too for the built-in rules"
                )
        elif (text := text.removeprefix(_APPLIED)) != good and good.startswith(text):
            mid_line = not text.endswith("\n") and good[len(text)] != "\n"
            if (mid_line or stored != good) and _loosens(good, text):
                help = f"{restore} or, if you meant it, run `holdwire policy apply {path}`"
                raise PolicyError(f"`{path}` has lost its end, and rules with it", help)


def _loosens(good: str, text: str) -> bool:
    try:
        return not only_tightens(parse(good), parse(text))
    except PolicyError:
        return False  # a text that cannot be loaded is refused for that
