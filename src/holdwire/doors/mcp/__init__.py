"""The MCP gateway.

`relay.py` is the protocol, without I/O: messages in, commands out. It asks `screener.py`, which speaks to the
guard and to the pins. `stdio.py` and `http.py` move the bytes, with `remote.py` for a server that is
reached by URL. `core/handover.py` lets a hook and a gateway that see the same call decide it once.
"""
