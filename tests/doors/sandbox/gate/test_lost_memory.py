import asyncio

from holdwire import Guard
from holdwire.analysis.traffic.request import Request
from holdwire.doors.sandbox.gate import Gate


def test_a_session_that_lost_its_journal_has_its_requests_held(home, tmp_path):
    def download():
        with Guard(door="sandbox") as guard:
            gate = Gate(guard.session("agent", tmp_path, "run"), {}, tmp_path)
            request = Request("GET", "https", "files.example.org", 443, b"/a")
            return asyncio.run(gate.judge(request, lambda: True))

    assert download().verdict == "allow"
    for journal in (home / "sessions").iterdir():
        journal.unlink()
    decision = download()
    assert (decision.verdict, decision.rule) == ("hold", "flow.memory-lost")
