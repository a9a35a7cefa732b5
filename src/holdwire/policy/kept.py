"""A copy of the home's last good policy, by which a file that was removed or cut is told from an edit."""

import contextlib
from pathlib import Path

from holdwire.errors import PolicyError
from holdwire.home import write_atomic
from holdwire.policy.compare import loosenings
from holdwire.policy.compile import Policy, parse

BLOCK = 512  # bytes; a full disk or a broken copy ends a file at a multiple of it


class LastGood:
    def __init__(self, policy_file: Path) -> None:
        self._policy_file = policy_file
        self.path = policy_file.with_suffix(".last-good.yaml")

    def text(self) -> str:
        try:
            return self.path.read_text("utf-8", errors="replace")
        except OSError:
            return ""

    def policy(self) -> Policy | None:
        try:
            return parse(self.text())
        except PolicyError:
            return None

    def keep(self, text: str) -> None:
        if self.text() != text:
            with contextlib.suppress(OSError):
                self.forget()  # on a full disk, no copy is safer than an older one
                write_atomic(self.path, text.encode())

    def forget(self) -> None:
        self.path.unlink(missing_ok=True)

    def require_whole(self, text: str | None) -> None:
        """Refuse the policy file's text, or None for no file, if it has lost rules by accident.

        People delete a file's last lines, or check out the version before them, but do not leave half a line.
        """
        good, path = self.text(), self._policy_file
        restore = f"copy `{self.path}` to its place"
        if text is None:
            if self.path.exists():
                help = f"{restore}, or remove that too for the built-in rules"
                raise PolicyError(f"`{path}` is missing", help)
        elif text != good and good.startswith(text):
            mid_line = not text.endswith("\n") and good[len(text)] != "\n"
            if (mid_line or _ends_with_block(path)) and _loosens(good, text):
                help = f"{restore} or, if you meant it, run `holdwire policy apply {path}`"
                raise PolicyError(f"`{path}` has lost its end, and rules with it", help)


def _ends_with_block(path: Path) -> bool:
    try:
        return path.stat().st_size % BLOCK == 0
    except OSError:  # it is being replaced, and will be read again
        return True


def _loosens(good: str, text: str) -> bool:
    try:
        return bool(loosenings(parse(good), parse(text)))
    except PolicyError:
        return False  # a text that cannot be loaded is refused for that
