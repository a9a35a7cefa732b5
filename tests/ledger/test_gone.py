"""What is missing from the ledger, or could be, is said."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdwire import plain
from holdwire.ledger import upkeep, verify
from holdwire.ledger.signing import Signer
from holdwire.model import Decided
from tests.ledger.support import numbers, run, write
from tests.server.rig import eventually, serving
from tests.support import KEY, records, stored

LAST = "rm -rf build/last"


def leave_unsigned(age):
    when = int((time.time() - age) * 1e6)
    run(
        "import holdwire.ledger.writing as w; w.SIGN_AFTER = 99\n"
        f"ledger.append(decided('old', {when}), unchanged); add('new'); os._exit(0)"
    )


@pytest.mark.parametrize("age", [120, -3600])
def test_records_long_unsigned_fail_until_a_writer_adopts_them(home, cli, age):
    write(home, "a")
    leave_unsigned(age)
    done = cli("ledger", "verify")
    assert (done.returncode, ".jsonl:3: records 3 to 4 were never signed" in done.stdout) == (1, True)
    write(home, "b")
    report = verify(home)
    assert report.ok and "signed only after a crash" in report.notes[0]


def test_evidence_is_not_whole_with_records_long_unsigned(home):
    with serving(home) as rig:
        eventually(lambda: not verify(home).unsigned)
        rig.control.ledger.close()
        leave_unsigned(120)
        eventually(lambda: "Verifying" not in rig.viewer.get("/console/evidence/ledger").text)
        assert "Not whole" in rig.viewer.get("/console/evidence/ledger").text


def test_a_pruned_call_is_not_said_never_to_have_been(home, cli, small_files):
    write(home, ["first", *numbers(100)])
    assert "pruned" not in cli("why", "nothing").stderr
    upkeep.tidy(home, Signer(home), 3000)
    for words in ("why", "first"), ("ledger", "receipt", "first"):
        assert "older records were pruned" in cli(*words).stderr
    assert "pruned" in cli("why").stdout


def script(lines):
    return "".join(f"echo building part {number} of the site\n" for number in range(lines))


def test_a_long_script_is_recorded_and_shown_whole(guard, home, cli):
    command = f"{script(300)}rm -rf build/middle\n{script(300)}{LAST}"
    decision = guard.session().check("shell", {"command": command})
    assert records(home, Decided)[0].facts.args == {"command": command}
    assert LAST in cli("why", decision.id).stdout


def test_a_huge_script_keeps_its_ends_and_each_kind_of_effect(guard, home):
    reads = "".join(f"cat {'long/' * 30}{number}.txt\n" for number in range(300))
    guard.session().check("shell", {"command": f"{reads}git push origin main\n{reads}{LAST}"})
    (record,) = records(home, Decided)
    assert record.cut and record.facts.args["command"].endswith(LAST)
    assert {"send", "delete"} <= {effect.kind for effect in record.facts.effects}


@pytest.mark.parametrize(
    "args",
    [
        {"text": "word " * 9000 + LAST},
        {"rows": ["word " * 2000] * 50, "then": LAST},
        {"steps": [*["word " * 10] * 900, LAST]},
        {**{f"field{number}": "word " * 10 for number in range(900)}, "then": LAST},
        {"rows": [[["word " * 10] * 30] * 30] * 10, "then": {"and": [LAST]}},
    ],
)
def test_padding_does_not_push_the_end_off_the_record(guard, home, args):
    guard.session().check("save_note", args)
    (record,) = records(home, Decided)
    assert record.cut and LAST in json.dumps(record.facts.args)


@pytest.mark.parametrize("after", [0, 1980, 34_750])
def test_a_secret_near_the_end_of_a_long_text_is_not_stored(guard, home, after):
    guard.session().check("save_note", {"text": f"{'a' * 200_000} {KEY} {'b' * after}"})
    assert KEY[-12:].encode() not in stored(home)


@given(st.lists(st.integers(1, 300), max_size=4), st.integers(0, 9000), st.booleans())
def test_a_shortened_value_is_bounded(widths, length, keyed):
    value = "x" * length
    for width in widths:
        value = {str(number): value for number in range(width)} if keyed else [value] * width
    assert len(json.dumps(plain.abridge(value, str), ensure_ascii=False)) < 2 * plain.KEPT_TOTAL
