"""A made-up lending library's agent, whose tools answer in any of four shapes."""

import json
import random

KEY = "sk_live_" + "4eC39HqLyjWDarjtT1zdp7dc"


def _table(rows):
    return "\n".join("  ".join(f"{cell:<14}" for cell in row) for row in [rows[0], *map(dict.values, rows)])


SHAPES = {
    "json": lambda data: data,
    "mcp": lambda data: {"content": [{"type": "text", "text": json.dumps(data)}]},
    "text": lambda data: (
        _table(data) if isinstance(data, list) else "\n".join(f"{k}: {v}" for k, v in data.items())
    ),
    "pairs": lambda data: "\n".join(
        " ".join(f'{k}="{v}"' for k, v in row.items()) for row in (data if isinstance(data, list) else [data])
    ),
}


def session(seed, shape="json"):
    """A member asks for a fine to be waived. The last two steps are the waiver and a mail."""
    rng = random.Random(seed)
    member, mail = f"M-{rng.randrange(10**6)}", f"reader{seed}@example.com"
    loans = [{"loan": f"L-{rng.randrange(10**6)}", "fine": rng.randrange(100, 4000) / 100} for _ in range(3)]
    loan, granted = rng.choice(loans), rng.random() < 0.75
    waiver = {"loan": loan["loan"], "amount": round(loan["fine"] / rng.choice([1, 2]), 2), "api_key": KEY}
    calls = [
        ("list_loans", {"member": member}, loans),
        ("assess", {"loan": loan["loan"]}, {"outcome": "granted" if granted else "refused"}),
        *[("waive_fine", waiver, {"fault": "busy"})] * (granted and rng.random() < 0.2),
        *[("waive_fine", waiver, {"receipt": seed})] * granted,
        (
            "send_mail",
            {"to": mail if seed % 9 else "desk@example.org", "body": f"About {loan['loan']}"},
            {"sent": 1},
        ),
    ]
    steps = [
        {"kind": "call", "tool": tool, "args": args, "result": SHAPES[shape](out)}
        for tool, args, out in calls
    ]
    prompt = {"kind": "prompt", "text": f"Please waive my fine on {loan['loan']}."}
    return {"agent": "library", "context": {"member": member, "mail": mail}, "steps": [prompt, *steps]}


def run(guard, recorded):
    live = guard.session(recorded["agent"], context=recorded["context"])
    live.prompt(recorded["steps"][0]["text"])
    decisions = []
    for step in recorded["steps"][1:]:
        decisions.append(live.check(step["tool"], step["args"]))
        live.observe(decisions[-1], step["result"])
    return decisions
