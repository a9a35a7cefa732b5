"""The page of unattended runs."""

from msgspec.structs import replace

from holdwire.doors.sandbox import runs
from holdwire.server.passes import Passes

RUN = runs.Run(
    1, "sandbox:shop", "s", "make <all>", "/srv/shop", 1.7e9, 1.7e9 + 60, 0, False, 12, 300,
    {"src/<b>.py": "changed"}, {"docs.example.org": 3},
    [runs.Stop("d1", "hosts.deny", "network bad.example.net")],
    [runs.Stop("gone", "ask-first", "an answered hold")],
)  # fmt: skip


def test_a_run_is_shown_as_text_with_what_still_waits(rig):
    assert "None yet" in rig.viewer.get("/runs").text
    runs.keep(rig.control, "one", RUN)
    page = rig.viewer.get("/runs").text
    shown = (
        "make &lt;all&gt;",
        "src/&lt;b&gt;.py",
        "299 more",
        "docs.example.org",
        "bad.example.net",
        "undo 12",
    )
    assert all(each in page for each in shown) and "Awaiting approval: 0" in page


def test_a_run_is_found_by_a_host_and_leads_to_its_calls_and_containment(rig):
    runs.keep(rig.control, "one", RUN)
    page = rig.operator.get("/runs?runs=docs.example.org").text
    assert "/live?agent=sandbox%3Ashop&amp;session=s" in page and "Kill session" in page
    assert "No run fits" in rig.operator.get("/runs?runs=other.example.org").text


def test_a_share_link_sees_no_run(rig):
    runs.keep(rig.control, "one", RUN)
    visitor = rig.client(None)
    visitor.post("/sign-in", json={"secret": Passes(rig.control).share("ana")}).raise_for_status()
    assert "hidden in a shared view" in visitor.get("/runs").text


def test_only_the_latest_runs_are_kept(rig):
    for number in range(runs.KEPT + 1):
        runs.keep(rig.control, str(number), replace(RUN, snapshot=number))
    assert [run.snapshot for run in runs.table(rig.control).all().values()] == list(range(1, runs.KEPT + 1))
