"""Requests with a few bytes changed, under the checks of the gate's fuzz harness."""

import random

from fuzz import gate

PIECES = (
    b"",
    b"\r\n",
    b"\n",
    b" ",
    b"\0",
    b"\xff",
    b":",
    b"@",
    b"%",
    b"[",
    b"/",
    b"?",
    b"STAND-IN",
    b"9" * 20,
)


def test_a_mangled_request_neither_fails_the_gate_nor_gets_data_out(tmp_path):
    chance, seeds = random.Random(1), list(gate.seeds())
    with gate.harness(tmp_path / "state") as check:
        for _ in range(300):
            data = bytearray(chance.choice(seeds))
            for _ in range(chance.randint(1, 3)):
                at = chance.randrange(len(data))
                data[at : at + chance.randint(0, 4)] = chance.choice(PIECES)
            check(bytes(data))
