"""The server: one place to decide, approve and contain.

    request ─ app (site, size) ─ routing (token, role, rate, arguments) ─ routes/

Everything runs on one event loop, around one `Server`. Its feed follows the ledger, so what hooks, gateways
and edge guards record reaches the lists, the live stream and every service by one path. `parts.py` lists
the routes and services.
"""
