"""The LLM proxy: a door for agents whose code cannot be changed.

    client ──request──▶ app ──────────────────────▶ upstream
                         │ conversations: whose history is this, and what is new in it?
                         │ outbound, redaction: canary, hidden secrets and sanitised results, if asked for
    client ◀──reply─── relay ◀── rewrite/ ◀────────  upstream
                         │ turn: decide each call, wait for a hold, raise alerts

`rewrite/` has one state machine for each API. They do no I/O and judge nothing: they keep a call back until
it is whole, ask about it, and write either the call or a notice. `turn` answers them from the session.
"""
