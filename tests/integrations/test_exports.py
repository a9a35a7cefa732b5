"""Metrics, spans and findings, each read back by its format's own library or schema."""

import base64
import json

import jsonschema
import pytest
from google.protobuf.json_format import ParseDict
from msgspec.structs import replace
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from prometheus_client.parser import text_string_to_metric_families

from holdwire import Guard
from holdwire.fleet import respond
from holdwire.integrations import metrics, ocsf, spans
from holdwire.ledger import Entry
from holdwire.model import Acted, Decided, Facts
from tests.fleet.attacks import breach
from tests.integrations.remote import state
from tests.server.rig import eventually
from tests.support import KEY, LARGE

CALL = Decided(1, "id", "s", Facts("bot", "tool"), "deny", "rule", "policy", "http", 30)


def three_calls(rig):
    rig.check("get_weather", {"city": "Oslo"})
    rig.check("launch", {"api_key": KEY})
    hold = rig.check("send_money", LARGE)["hold"]
    rig.act(f"/v1/holds/{hold}/approve")
    return rig.check("send_money", LARGE)


def scrape(rig):
    families = text_string_to_metric_families(rig.viewer.get("/metrics").raise_for_status().text)
    return {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}


def test_metrics_need_a_token_and_count_every_door(start):
    rig = start()
    assert [c.get("/metrics").status_code for c in (rig.nobody, rig.agent)] == [401, 403]
    assert [s["name"] for s in rig.read("/v1/integrations") if s["on"]] == ["prometheus"]
    three_calls(rig)
    rig.check("send_money", {"amount": 7000})
    rig.control.set_standing("other", "quarantined", "test")
    with Guard(mode="observe") as guard:
        guard.session().check("launch", {})
    eventually(lambda: scrape(rig)["holdwire_decision_seconds_count",] == 6)
    expected = {
        ("holdwire_decisions_total", "deny", "http"): 1,
        ("holdwire_decisions_total", "allow", "library"): 1,
        ("holdwire_stops_total", "deny", "no-launch", "true"): 1,
        ("holdwire_stops_total", "deny", "false", "no-launch"): 1,
        ("holdwire_answers_total", "allow"): 1,
        ("holdwire_actions_total", "quarantine"): 1,
        ("holdwire_agents_contained", "quarantined"): 1,
        ("holdwire_holds_pending",): 1,
        ("holdwire_decision_seconds_bucket", "+Inf"): 6,
    }
    assert expected.items() <= scrape(rig).items()


def test_labels_are_bounded_whatever_an_edge_claims():
    counts = metrics.MetricCounts()
    counts.add([Entry("edge.1", 1, replace(CALL, verdict="allow", micros=10**400), b"")])
    calls = [replace(CALL, rule=f'r"\n{n}', door=f"d{n}", facts=Facts(f"a{n}", f"t{n}")) for n in range(5000)]
    counts.add([Entry("edge.1", 1, record, b"") for record in (*calls, Acted(1, "restore", "x"))])
    decisions, stops, _, actions, _ = counts.families()
    assert len(decisions.samples) < 40 and len(stops.samples) == 251
    assert sum(sample.value for sample in stops.samples) == 5000
    assert not any(sample.value for sample in actions.samples)


def parsed(request):
    """OTLP's JSON is protobuf's own, but for ids, which it writes in hexadecimal."""

    def respell(fields):
        ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
        return fields | {key: base64.urlsafe_b64encode(bytes.fromhex(fields[key])).decode() for key in ids}

    (resource,) = ParseDict(
        json.loads(request.body, object_hook=respell), ExportTraceServiceRequest()
    ).resource_spans
    assert resource.resource.attributes[0].value.string_value == "holdwire"
    return resource.scope_spans[0].spans


def test_spans_are_valid_otlp_and_hold_no_arguments(start, receiver):
    rig = start(otlp_url=receiver.url + "/", otlp_headers="Authorization=Basic%20a2V5==, x-team=ops,")
    three_calls(rig)
    eventually(lambda: state(rig, "otlp")["sent"] == 5)
    requests = receiver.at("/v1/traces")
    allowed, denied, _, retried, answer = found = [span for request in requests for span in parsed(request)]
    values = {each.key: each.value.string_value for each in denied.attributes}
    assert (denied.name, denied.kind) == ("execute_tool launch", Span.SPAN_KIND_INTERNAL)
    assert (values["gen_ai.tool.name"], values["holdwire.rule"]) == ("launch", "no-launch")
    assert (allowed.status.code, denied.status.code) == (Status.STATUS_CODE_UNSET, Status.STATUS_CODE_ERROR)
    assert [len(id) for id in {span.trace_id for span in found}] == [16]
    assert len({span.span_id for span in found}) == 5 and answer.parent_span_id == retried.span_id
    assert 1e18 < allowed.start_time_unix_nano < allowed.end_time_unix_nano
    assert requests[0].headers["authorization"] == "Basic a2V5=="
    assert not any(b"Oslo" in request.body for request in requests)


def test_otlp_counts_a_partial_success_and_does_not_repeat_a_500(start, receiver):
    receiver.script.extend([(200, (), b'{"partialSuccess":{"rejectedSpans":"1"}}'), (500, (), b"")])
    rig = start(otlp_url=receiver.url + "/v1/traces")
    for failed in 1, 2:
        rig.check("get_weather")
        eventually(lambda failed=failed: state(rig, "otlp")["failed"] == failed)
    assert len(receiver.at("/v1/traces")) == 2 and state(rig, "otlp")["sent"] == 0


def test_a_claimed_time_cannot_spoil_a_batch():
    for time in -5, 2**63:
        assert 0 <= int(json.loads(spans.span(replace(CALL, time=time)))["startTimeUnixNano"]) < 2**64


@pytest.fixture(scope="module")
def validate():
    official = get_ocsf_schema(version=ocsf.VERSION)
    schema = OcsfJsonSchemaEmbedded(official).get_class_schema("detection_finding", ["security_control"])
    validator = jsonschema.Draft202012Validator(schema)
    attributes = official["classes"]["detection_finding"]["attributes"]

    def validate(line):
        event = json.loads(line)
        validator.validate(event)
        for name in "status", "severity", "action", "disposition":
            assert attributes[f"{name}_id"]["enum"][str(event[f"{name}_id"])]["caption"] == event[name]
        return event

    return validate


def test_findings_are_valid_ocsf_from_the_server_and_from_the_command(start, receiver, validate, cli):
    rig = start(ocsf_url=receiver.url + "/in")
    three_calls(rig)
    with Guard() as guard:
        respond.close(guard.control, breach(guard).id, "ana")
        guard.control.act("alert.loop", "rule", "bot")
    printed = [validate(line) for line in cli("integrations", "ocsf").stdout.splitlines()]
    assert [event["disposition"] for event in printed] == [
        "Blocked", "Delayed", "Delayed", "Approved", "Detected", "Quarantined", "Quarantined", "Alert",
    ]  # fmt: skip
    assert printed[0]["finding_info"]["analytic"]["name"] == "no-launch"
    eventually(lambda: state(rig, "ocsf")["sent"] == len(printed))
    sent = [json.loads(line) for request in receiver.at("/in") for line in request.body.splitlines()]
    assert sorted(map(str, sent)) == sorted(map(str, printed)) and KEY not in str(sent)
    validate(ocsf.finding(Entry("c", 1, replace(CALL, verdict="allow"), b""), allowed=True))
    assert cli("integrations", "ocsf", "--allowed", "--since", "2999-01-01").stdout == ""
    assert ocsf.finding(Entry("edge.1", 1, Acted(1, "incident.close", "x"), b"")) is None
