"""Who really wrote a prompt. A client submits an agent's own words as if the user had typed them."""

from collections.abc import Iterable
from typing import Any

from holdwire.core.session import Session
from holdwire.state import handoffs


class Authorship:
    """`typed` is the user's latest prompt, which stays the user's if the agent was asked to repeat it."""

    def __init__(self, session: Session, typed: str = "") -> None:
        self._session = session
        self._written = handoffs.Handoffs(session.guard.control, session.guard.key)
        self.typed = typed

    def submitted(self, prompts: Iterable[tuple[str, str]], *, delegated: bool) -> bool:
        """Tell the session of texts with their claimed roles. True if a person typed one.

        No person types to a `delegated` agent, which another has started.
        """
        by_person = False
        for text, claimed in prompts:
            if text:
                role = "untrusted" if delegated else self._written.role(text, claimed)
                self._session.prompt(text, role)
                if role == "user":
                    by_person, self.typed = True, text
        return by_person

    def scheduled(self, prompts: Iterable[str]) -> None:
        """Note prompts that a client will submit from its files, where an agent may have put them."""
        self._written.note(prompts, handoffs.MONTH, self.typed)

    def called(self, tool: str, args: dict[str, Any]) -> None:
        """Note the prompts that a call hands on."""
        self._written.note(*handoffs.written_by(tool, args), self.typed)
