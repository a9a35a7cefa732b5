"""Guards at the edge: they decide locally, take their configuration from a server, and report to it.

    server ── config: policy, decoys, containment, answers ──▶ mirror ──▶ every linked guard on the home
    server ◀─ reports: holds, quarantines; the ledger ──────── link

The configuration is kept in the home, so it holds while the server is away and across restarts. This
file imports nothing, so that a guard with no server pays nothing.
"""
