"""The repository gate: what a coding agent writes must hold up.

A stage picks a `ChangeSet`: the tree as it is, and as it was. `gate` runs the built-in `checks` and the
outside `engines` on the first, and keeps what the second did not have. `report` prints that, `review` feeds
it back through the hooks, and `attest` signs it. `freeze` and `broker` say who may write what.
"""
