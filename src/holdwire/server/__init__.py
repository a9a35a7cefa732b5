"""The server: one place to decide, approve and contain.

    request ─┬─ shortcut: an ordinary check, prompt or observe ─┬─ access (site, token, role, rate) ─ routes/
             └─ app, on Starlette: everything else ─────────────┘

Everything runs on one event loop, around one `Server`. Its feed follows the ledger, so what hooks, gateways
and edge guards record reaches the lists, the live stream and every service by one path. `parts.py` lists
the routes and services.
"""
