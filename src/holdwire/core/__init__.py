"""The path of a call. Each file imports only those below it.

guard.py      makes sessions and guarded tools
session.py    the path itself, and the way back of a result
holds.py      the life of a held call, until it is answered
recorder.py   what a session writes to the ledger
scope.py      what a session's calls are judged against
engine.py     what all sessions share: policy, containment and extensions
"""
