import hashlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import anyio
import pytest
from mcp import Client, StdioServerParameters

from holdwire import ledger
from holdwire.errors import HoldwireError
from holdwire.repo import broker, freeze
from holdwire.state import Control


def sha(data):
    return hashlib.sha256(data).hexdigest()


def test_a_write_keeps_the_mode_and_the_link_and_is_recorded(repo):
    repo.write({"a.sh": "old"})
    (repo.root / "a.sh").chmod(0o750)
    (repo.root / "link").symlink_to("a.sh")
    receipt = json.loads(repo.cli("write", "link", "--expect", sha(b"old").upper(), input="new").stdout)
    assert (receipt["before"], receipt["after"]) == (sha(b"old"), sha(b"new"))
    assert ((repo.root / "a.sh").read_text(), (repo.root / "a.sh").stat().st_mode & 0o777) == ("new", 0o750)
    assert next(ledger.recent(repo.home)).record.detail["id"] == receipt["id"]
    stale = repo.cli("write", "a.sh", "--expect", sha(b"old"), input="lost")
    assert (stale.returncode, sha(b"new") in stale.stderr, (repo.root / "a.sh").read_text()) == (
        1,
        True,
        "new",
    )


def test_of_racing_writers_exactly_one_wins(tmp_path):
    path, expected, barrier = tmp_path / "new/a", broker.ABSENT, Barrier(4)

    def race(content):
        barrier.wait()
        try:
            return broker.write(path, content, expected, control=control)
        except broker.Conflict:
            return None

    with Control() as control, ThreadPoolExecutor(4) as pool:
        for turn in range(20):
            (winner,) = filter(None, pool.map(race, [b"%d %d" % (turn, each) for each in range(4)]))
            expected = sha(path.read_bytes())
            assert winner.after == expected


def test_two_racing_processes_have_one_winner(repo):
    with ThreadPoolExecutor(2) as pool:
        runs = pool.map(lambda text: repo.cli("write", "a", "--expect", "absent", input=text), "xy")
        assert sorted(run.returncode for run in runs) == [0, 1]


def test_it_is_no_way_round_the_guard(repo):
    freeze.freeze(repo.home, repo.root)
    for path in (
        "tests/test_a.py",
        ".git/hooks/pre-commit",
        ".claude/settings.json",
        repo.home / "policy.yaml",
    ):
        with pytest.raises(HoldwireError, match=r"frozen|belongs to"):
            broker.write(repo.root / path, b"", "absent")
        assert not (repo.root / path).exists()
    with pytest.raises(HoldwireError, match="not a SHA-256"):
        broker.write(repo.root / "a", b"", "abc")


def test_the_mcp_tool_writes_what_the_policy_allows(repo, tmp_path):
    freeze.freeze(repo.home, repo.root)
    args = ["-m", "holdwire", "mcp", "serve", "--home", str(repo.home)]

    async def script():
        async with Client(StdioServerParameters(command=sys.executable, args=args, cwd=repo.root)) as client:
            calls = [
                ("é.txt", "absent"),
                ("é.txt", "absent"),
                ("tests/a.py", "absent"),
                ("../b", "absent"),
                ("c", 1),
            ]
            arguments = [{"path": path, "content": "ü", "expected_sha256": digest} for path, digest in calls]
            return [await client.call_tool("write_file", each) for each in arguments]

    written, *refused = anyio.run(script)
    assert written.structured_content["after"] == sha((repo.root / "é.txt").read_bytes()) == sha("ü".encode())
    causes = ("is now", "repo.frozen", "outside the workspace", "Expected `str`")
    assert all(
        each.is_error and cause in each.content[0].text for each, cause in zip(refused, causes, strict=True)
    )
    assert not (tmp_path / "b").exists()
