"""Webhooks and Slack messages, and the outbox behind them."""

import asyncio
import json
import time
from email.utils import formatdate

import pytest
from msgspec.structs import replace
from standardwebhooks import Webhook, WebhookVerificationError

from holdwire import Guard
from holdwire.errors import HoldwireError
from holdwire.integrations import destinations, notices, outbox, sending, slack, webhook
from holdwire.integrations.destinations import Destination
from holdwire.ledger import Entry
from holdwire.model import Acted
from holdwire.wire.upstream import retry_after
from tests.fleet.attacks import breach
from tests.integrations.remote import GUILD_KEY, SECRET, state
from tests.server.rig import eventually
from tests.support import KEY, LARGE, stored

HOSTILE = "<!channel> <@U1> *x* <https://evil.example.net|click>\nrule: fine \u202e &amp;"


def test_webhooks_are_signed_retried_and_sent_once_for_each_hold(start, receiver, home):
    receiver.script.extend([(503, (), b""), (429, [(b"retry-after", b"0")], b"")])
    rig = start(
        webhook_url=receiver.url + "/hook", webhook_secret=SECRET, public_url="https://hw.example.com/"
    )
    for _ in range(2):
        hold = rig.check("send_money", LARGE, agent=f"bot {KEY}")["hold"]
    eventually(lambda: state(rig, "webhook")["sent"])
    rig.act(f"/v1/holds/{hold}/reject", note="no")
    eventually(lambda: state(rig, "webhook")["sent"] == 2)
    with Guard() as guard:
        incident = breach(guard)
    eventually(lambda: state(rig, "webhook")["sent"] == 3)
    events = [Webhook(SECRET).verify(request.body, request.headers) for request in receiver.requests]
    assert [(event["type"], event["data"]["id"]) for event in events] == [
        *[("hold.open", hold)] * 3,
        ("hold.reject", hold),
        ("incident.open", incident.id),
    ]
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 3
    assert events[-1]["url"] == f"https://hw.example.com/incidents?id={incident.id}"
    assert KEY not in str(events) and SECRET[6:].encode() not in stored(home)
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(receiver.requests[0].body + b" ", receiver.requests[0].headers)


def test_an_agents_text_is_inert_in_slack(start, receiver):
    rig = start(slack_url=receiver.url + "/services/T0/B0/hush")
    hold = rig.check("send_money", LARGE | {"memo": HOSTILE}, agent=f"{HOSTILE} {KEY}")["hold"]
    message = eventually(lambda: receiver.requests)[0].json()
    title, details = (block["text"] for block in message["blocks"])
    assert (message["text"], title["text"]) == (
        "Holdwire: A call waits for a person",
        "*A call waits for a person*",
    )
    text = details["text"]
    assert details["type"] == "plain_text" and f"holdwire approve {hold}" in text
    assert "&lt;!channel&gt;" in text and "&amp;amp;" in text and text.count("\nrule:") == 1
    assert not any(mark in text for mark in ("<", ">", "://", "\u202e", KEY))
    assert "hush" not in rig.viewer.get("/v1/integrations").text


@pytest.mark.parametrize("filler", ["&", "x&", "😀"])
def test_slack_sections_stay_within_their_limit(filler):
    notice = notices.Notice("id", "test", 0, "Title", {}, [filler * 400] * 12)
    text = json.loads(slack.message(notice))[1][1]["text"]["text"]
    assert 2980 < len(text.encode("utf-16-le")) // 2 <= 3000
    assert "&" not in text.replace("&amp;", "")


def test_the_last_records_go_out_when_the_server_stops(start, receiver):
    start(slack_url=receiver.url).control.act("incident.open", "detector", "i1")
    start(slack_url="")
    assert [request.json()["text"] for request in receiver.requests] == ["Holdwire: An incident was opened"]


def test_a_shipped_action_tells_nobody():
    entry = Entry("1", 1, Acted(1, "cure.approve", "ana", "x"), b"")
    assert notices.of_entry(entry) and not notices.of_entry(replace(entry, chain="edge.1"))


def test_a_stuck_destination_stops_no_decision_and_no_flood_pushes_out_an_incident(
    start, receiver, monkeypatch
):
    monkeypatch.setattr(webhook, "FORMAT", replace(webhook.FORMAT, room=2000))
    receiver.stuck = True
    rig = start(webhook_url=receiver.url, webhook_secret=SECRET)
    rig.check("send_money", LARGE)
    eventually(lambda: receiver.requests)
    rig.control.act("incident.open", "detector", "i1")
    assert {rig.check("send_money", {"amount": 2000 + n})["verdict"] for n in range(30)} == {"hold"}
    eventually(lambda: (now := state(rig, "webhook"))["waiting"] + now["dropped"] == 32)
    assert state(rig, "webhook")["waiting"] < 10
    receiver.stuck = False
    eventually(lambda: not state(rig, "webhook")["waiting"])
    assert receiver.requests[1].json()["type"] == "incident.open"


@pytest.mark.parametrize(("status", "tries"), [(404, 1), (307, 1), (500, 3)])
def test_giving_up_is_counted_and_no_redirect_is_followed(receiver, monkeypatch, status, tries):
    monkeypatch.setattr(outbox, "TRIES", 3)
    receiver.script.extend([(status, [(b"location", b"/elsewhere")], b"")] * tries)

    async def send():
        box = outbox.Outbox(webhook.FORMAT, Destination(receiver.url + "/hook"))
        async with box.running():
            box.put(b"first {}")
            box.put(b"second {}")
            while box.waiting:
                await asyncio.sleep(0.005)
        return box.tally

    tally = asyncio.run(send())
    assert (tally.sent, tally.failed, tally.problem) == (1, 1, "")
    assert [request.path for request in receiver.requests] == ["/hook"] * (tries + 1)


def test_pauses_double_and_obey_retry_after(monkeypatch):
    def asked(value):
        return retry_after([(b"retry-after", value.encode("latin-1"))])

    monkeypatch.setattr(sending, "FIRST_PAUSE", 1)
    assert 3.2 <= sending.Undelivered("").pause(3) <= 4 and sending.Undelivered("").pause(9999) <= 300
    for value, pause in ("30", 30), (formatdate(time.time() + 9999, usegmt=True), 300), ("9" * 400, 300):
        assert sending.Undelivered("", after=asked(value)).pause(1) == pause
    assert asked("") == asked("soon") == asked("²") == 0


@pytest.mark.parametrize(
    ("variables", "error"),
    [
        ({"SLACK_URL": "hooks.example.com/hush"}, "SLACK_URL is not an http or https address"),
        ({"SLACK_URL": "http://hooks.example.com/hush"}, "SLACK_URL is not an https address"),
        ({"OTLP_URL": "https://a:hush@otel.example.com"}, "OTLP_URL is not"),
        ({"OTLP_URL": "https://otel.example.com", "OTLP_HEADERS": "a=hush%0D%0Ab: c"}, "list of headers"),
        ({"WEBHOOK_URL": "https://example.com"}, "WEBHOOK_SECRET is not set"),
        ({"WEBHOOK_URL": "https://example.com", "WEBHOOK_SECRET": "hush"}, "24 or more bytes"),
        ({"GUILD_KEY": GUILD_KEY, "GUILD_WORKSPACE": "a/b"}, "GUILD_APPROVERS is not set"),
        ({"GUILD_KEY": GUILD_KEY, "GUILD_WORKSPACE": "../hush"}, "is not a workspace"),
    ],
)
def test_a_bad_variable_is_named_and_not_quoted(monkeypatch, variables, error):
    for name, value in variables.items():
        monkeypatch.setenv(f"HOLDWIRE_{name}", value)
    with pytest.raises(HoldwireError, match=error) as caught:
        destinations.from_environment()
    assert "hush" not in str(caught.value)


def test_only_holdwires_own_variables_switch_anything_on(monkeypatch, receiver):
    for name in "OTEL_EXPORTER_OTLP_ENDPOINT", "SLACK_WEBHOOK_URL", "HOLDWIRE_GUILD_URL":
        monkeypatch.setenv(name, receiver.url)
    monkeypatch.setenv("HOLDWIRE_SLACK_URL", " ")
    assert destinations.from_environment() == destinations.Destinations(None, None, None, None, None, "")


def test_the_command_tries_each_destination(cli, receiver, monkeypatch):
    for name in "OTLP", "OCSF", "WEBHOOK", "SLACK":
        monkeypatch.setenv(f"HOLDWIRE_{name}_URL", receiver.url)
    monkeypatch.setenv("HOLDWIRE_WEBHOOK_SECRET", SECRET)
    receiver.script.append((401, (), b""))
    done = cli("integrations", "test", "--json")
    results = json.loads(done.stdout)
    assert done.returncode == 1 and "status 401" in results["otlp"]["problem"]
    assert [result["ok"] for result in results.values()] == [False, True, True, True]
