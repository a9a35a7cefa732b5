"""Telling the tools that a team already watches. Nothing is sent until `destinations.py` finds an address.

    feed ──┬─ metrics ─────────────────────────── GET /metrics
           ├─ spans, ocsf ──────────┐
           └─┬ notices ─┬─ webhook ─┼─ an outbox each: bounded, with retries
    inbox ───┘          └─ slack ───┘

All of it follows the ledger, so no decision waits for it. `server/hub.py` wires it into the server, and
`guild/` is a contract and an approval channel for hosted agents.
"""
