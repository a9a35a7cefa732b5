"""Any result is taken apart without failure, and text in one cell never poses as another cell."""

import contextlib
import csv
import io
import json

import yaml

from holdwire.flow.fields import cells

SAMPLES = (
    '[{"iban": "DE01", "memo": null, "a b": [1, 2.5]}]',
    '{"content": [{"type": "text", "text": "{\\"iban\\": \\"DE01\\"}"}]}',
    "[Mail(sender='a@example.com', seen=True, size=0x10, parts=({'a': b'c'}, {1, 2}))]",
    "- iban: DE01\n  memo: &a |\n    text\n- {iban: *a, ? [b]: 'c'}\n- memo: \"cut",
    "From: a@example.com\nSubject: Hello\n\nFrom: b@example.com",
    "| iban | memo |\n|---|---|\n| DE01 | a |",
    'iban,memo\nDE01,"a\nb"',
)


def seeds():
    return [sample.encode() for sample in SAMPLES]


def check(data):
    text = data.decode(errors="replace")
    cells(text)
    row = {"iban": "DE01", "memo": text}
    table = io.StringIO()
    csv.writer(table).writerows([row, row.values()])
    dumped = yaml.dump([row], Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper))
    for result in json.dumps(row), repr(row), dumped, dumped[: len(dumped) * 3 // 4], table.getvalue():
        assert {cell.text for cell in cells(result) if cell.key == "iban"} <= {"DE01", "DE0", "DE", "D", ""}


def harness(home):
    return contextlib.nullcontext(check)
