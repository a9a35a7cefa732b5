"""The door for whole programs: `holdwire run` starts one in a bubblewrap sandbox, and guards its ways out.

    command.py ── asks ──▶ resident.py ── forks ──▶ supervisor.py ──▶ Guard
        │ starts                                      ▲       ▲       │
    ┌───▼─── the sandbox ─────────────────────────────┼───────┼───────┼────┐
    │ inside.py ──▶ the command ──────────────── hooks.py   gate/  ports.py │
    └───────────────────────────────────────────────────────────────────────┘

`command.py` and `child.py` own the terminal, and import little. The resident process has imported the rest,
so that a run starts quickly, and forks a supervisor for each. That works out what the sandbox shows
(`layout.py`), and answers its hooks and its traffic in one session. The sandbox ends if either process does.
"""

NEEDS_LINUX = "the sandbox needs Linux", "use WSL 2, or a Linux virtual machine"
