import json

import pytest

from holdwire import ledger


def held(rig, agent, session):
    return rig.check("send_money", {"amount": 5000}, agent=agent, session=session)["hold"]


def test_holds_are_listed_by_agent_and_session(rig, cli, monkeypatch):
    first, second, third = held(rig, "a", "s1"), held(rig, "a", "s10"), held(rig, "b", "s1")
    for which, expected in [
        ({}, [first, second, third]),
        ({"session": "s1"}, [first, third]),
        ({"agent": "a"}, [first, second]),
        ({"agent": "b", "session": "s1"}, [third]),
        ({"session": ""}, []),
    ]:
        assert [each["id"] for each in rig.read("/v1/holds", **which)] == expected
        assert [each["id"] for each in rig.read("/v1/holds", show="all", **which)] == expected[::-1]
        assert [each.id for each in rig.server.control.holds.pending(**which)] == expected
    assert [each["id"] for each in rig.read("/v1/holds", agent="b", limit=1)] == [third]
    monkeypatch.setenv("HOLDWIRE_TOKEN", rig.secrets["operator"])
    for where in (), ("--server", rig.url):
        listed = json.loads(cli("holds", "--session", "s1", "--json", *where).stdout)
        assert [each["id"] for each in listed] == [first, third]


@pytest.mark.parametrize(
    ("action", "body", "author"),
    [
        ("approve", {"by": "Ana Silva"}, "Ana Silva via the-operator"),
        ("approve", {"by": "Ana Silva", "always": True}, "Ana Silva via the-operator"),
        ("reject", {"by": "Ana Silva"}, "Ana Silva via the-operator"),
        ("reject", {"by": " "}, "the-operator"),
    ],
)
def test_an_answer_records_the_person_and_the_token(rig, home, action, body, author):
    assert rig.act(f"/v1/holds/{held(rig, 'a', 's1')}/{action}", **body)["by"] == author
    records = [entry.record for entry in ledger.read(home)]
    assert [each.by for each in records if getattr(each, "action", "") == f"hold.{action}"] == [author]
