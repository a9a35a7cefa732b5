"""The tamper-evident record of every decision: hash-chained JSON Lines under signed checkpoints.

Beside these names, `receipts`, `shipping` and `signing` are meant for the rest of the package.
"""

from holdwire.ledger.reading import Entry, Follower, end, find, read, recent
from holdwire.ledger.verifying import Audit, Damage, verify
from holdwire.ledger.writing import Ledger

__all__ = ["Audit", "Damage", "Entry", "Follower", "Ledger", "end", "find", "read", "recent", "verify"]
