import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdwire.analysis.secrets import About, Known, redact, scrub
from holdwire.analysis.secrets.hiding import scrub_record
from holdwire.model import Decided
from tests.analysis.secrets.fakes import GITHUB, b64, pem
from tests.support import records, stored

WORD = "tr0ub4dor" + "Xq"


def scrubbed(value, known=(), scrub=scrub):
    return json.loads(scrub(json.dumps(value, separators=(",", ":")).encode(), known))


@pytest.mark.parametrize(
    "template",
    [
        "mysql -u root -p{} shop",
        "mysqldump --password={} shop",
        "docker login -u lee -p {} registry.example.com",
        "tool --db-password '{}'",
        'tool --api-key "{}"',
        "sshpass -p {} ssh db.example.com",
        "redis-cli -h db -a {}",
        "curl -u lee:{} https://example.com",
        'curl -H "Authorization: Bearer {}" https://example.com',
        "curl -H 'X-Api-Key: {}' https://example.com",
        "curl -H 'Cookie: a=1; sid={}' https://example.com",
        "git clone https://lee:{}@git.example.com/a.git",
        "https://example.com/?access_token={}&page=2",
        "PGPASSWORD={} psql",
        'export CLIENT_SECRET="{}"',
        "ALTER USER lee WITH PASSWORD '{}';",
        "CREATE USER lee IDENTIFIED BY '{}';",
        'curl -d \'{{"password": "{}"}}\'',
        'password = "{}"',
        "db:\n  password: {}\n",
        "my password is {}",
        "echo lee:{} | chpasswd",
    ],
)
def test_a_password_is_hidden_where_people_write_one(template):
    text = template.format(WORD)
    assert WORD not in redact(text)
    assert scrubbed({"command": text}) == {"command": redact(text)}


@pytest.mark.parametrize(
    "text",
    [
        "token = self.next_token()",
        "def login(password: str) -> None:",
        "user.password = password",
        "mkdir -p build && docker run -u 1000:1000 -p 80:80 app",
        "Basic authentication is off",
        "https://example.com:8443/a@b",
        "API_TOKEN=$(vault read x) make",
        "reset the password for lee",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


def test_values_under_password_names():
    args = {
        "new_password": "a",
        "pin": 1234,
        "passphrase": ["b c"],
        "token": "ETH",
        "pwd": "/srv",
        "max_tokens": 9,
    }
    hidden = "[redacted password]"
    assert scrubbed(args) == args | {"new_password": hidden, "pin": hidden, "passphrase": [hidden]}


@pytest.mark.parametrize("value", ["null", '"x', "\nx", "$(a)", "a b", ["x"], "'", "[redacted x] y]", 5])
def test_any_value_under_a_password_name_is_hidden(value):
    assert scrubbed({"password": value})["password"] in ("[redacted password]", ["[redacted password]"])


def test_a_record_keeps_its_own_fields_and_loses_echoes():
    known = Known(b"k" * 32)
    for word in (b"containment", b"0123456789abcdef", b"send_email"):
        known.add(known.marks(word), About("password", sure=False))
    facts = {"tool": "send_email", "args": {"password": "deny", "id": GITHUB, GITHUB: 1}}
    record = {
        "kind": "decided",
        "time": 1,
        "id": "0123456789abcdef",
        "verdict": "deny",
        "source": "containment",
    }
    result = scrubbed(record | {"facts": facts, "evidence": ["it sets deny"]}, [known], scrub_record)
    assert record.items() <= result.items()
    assert result["facts"]["tool"] == "send_email"
    assert result["evidence"] == ["it sets [redacted password]"]
    assert GITHUB not in json.dumps(result)


def test_data_that_looks_like_a_record_is_not_taken_for_one():
    hidden = scrubbed({"time": 1, "kind": "decided", "id": GITHUB, "password": WORD})
    assert GITHUB not in hidden["id"]
    assert hidden["password"] == "[redacted password]"


def test_every_line_of_a_private_key_is_hidden():
    key = pem()
    assert not [line for line in key.splitlines()[1:-1] if line in scrubbed([key])[0]]


@settings(max_examples=200)
@given(st.lists(st.sampled_from([GITHUB, b64(GITHUB), '"', "\\", "\n", "é", "password=", " ", "%41", "\\n"])))
def test_scrubbed_json_stays_valid(parts):
    result = scrubbed({"text": "".join(parts), "n": 1})
    assert result["n"] == 1
    assert GITHUB[4:] not in result["text"]
    assert b64(GITHUB)[8:-8] not in result["text"]


def test_a_password_that_another_argument_repeats_is_not_recorded(guard, home):
    args = {"password": WORD, "note": f"it is {WORD}", "more": [{"id": WORD, "host": WORD}]}
    guard.session("bot").check("sign_in", args)
    [record] = records(home, Decided)
    assert record.facts.args["note"] == "it is [redacted password]" and WORD.encode() not in stored(home)
