import base64
import hashlib
import json
import random
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdwire.analysis.secrets import About, Known, matcher, redact, scan, scanner
from holdwire.analysis.secrets.encodings import LONGEST_RUN
from holdwire.analysis.secrets.formats import FORMATS, SERVICES, belongs
from tests.analysis.secrets.fakes import AGE, AWS, FAKES, GITHUB, STRIPE, a, jwt, pem


def wrapped(data, width, gap=b"\n"):
    return gap.join(data[at : at + width] for at in range(0, len(data), width))


ENCODERS = {
    "base64": base64.b64encode,
    "url-safe": lambda data: base64.urlsafe_b64encode(data).rstrip(b"="),
    "wrapped": base64.encodebytes,
    "crlf": lambda data: wrapped(base64.b64encode(data), 64, b"\r\n"),
    "labels": lambda data: wrapped(data.hex().encode(), 63, b"."),
    "hex": lambda data: data.hex().encode(),
    "spaced hex": lambda data: data.hex(" ").upper().encode(),
    "percent": lambda data: b"".join(b"%%%02X" % byte for byte in data),
    "json": lambda data: b"".join(b"\\u%04x" % byte for byte in data),
    "backslash": lambda data: b"".join(b"\\x%02x" % byte for byte in data),
}


def kinds(text, known=()):
    return [secret.kind for secret in scan(text if isinstance(text, bytes) else text.encode(), known)]


def knowing(*values):
    known = Known(b"k" * 32)
    for value in values:
        known.add(known.marks(value), About("secret", source=".env"))
    return [known]


def test_a_new_process_finds_what_an_old_one_does(monkeypatch, tmp_path):
    monkeypatch.setattr(matcher, "_BEFORE_COMPILING", 1 << 30)
    new, old = matcher.Sieve(scanner.sieve._patterns), scanner.sieve.compile()
    monkeypatch.setattr(matcher, "_kept_at", lambda _: tmp_path / "missing")
    secrets = [fake.encode() for fake in FAKES.values()] + [b"PassWord = 1", b"mysql -pabc", b"a://b:c@d"]
    secrets += [encode(STRIPE.encode()) for encode in ENCODERS.values()]
    assert all(map(new.catches, secrets)) and not new.catches(b"Nothing is here.")
    for text in (part for secret in secrets for part in (secret[:6], secret[3:20], secret[-17:])):
        assert new.catches(text) == bool(old.ends(text, 1)), text
    assert new._matcher is None


def test_every_format_has_a_fake_and_a_known_service():
    assert set(FAKES) == {row.kind for row in FORMATS}
    assert len(FORMATS) >= 60
    assert {row.service for row in FORMATS} <= {"", *SERVICES}


@pytest.mark.parametrize("kind", FAKES)
def test_a_format_is_found_raw_in_json_and_encoded(kind):
    text = f"see {FAKES[kind]} there"
    assert kinds(text) == [kind]
    assert kinds(json.dumps({"a": json.dumps("x\n" + text)})) == [kind]
    for name, encode in ENCODERS.items():
        assert kinds(json.dumps(encode(text.encode()).decode())) == [kind], name


@pytest.mark.parametrize("outer", ENCODERS)
@pytest.mark.parametrize("inner", ENCODERS)
def test_two_layers_at_every_alignment(outer, inner):
    for shift in range(3):
        for value, known in ((AWS.encode(), ()), (b"t7#Kq9vz", knowing(b"t7#Kq9vz"))):
            data = ENCODERS[outer](b"y" * shift + b" " + ENCODERS[inner](b"x" * shift + value + b"\n"))
            assert kinds(json.dumps({"body": data.decode()}), known), (shift, value)


@settings(max_examples=150)
@given(st.binary(max_size=90), st.binary(max_size=90), st.integers(20, 80), st.integers(0, 5000))
def test_a_secret_among_any_bytes_is_found_and_hidden(before, after, width, offset):
    encoded = wrapped(base64.b64encode(before + GITHUB.encode() + after), width)
    text = " " * offset + encoded.decode()
    assert "github-token" in kinds(text)
    assert kinds(redact(text)) == []


@settings(max_examples=150)
@given(st.text(st.characters(codec="utf-8"), min_size=8, max_size=40), st.sampled_from(["", "ab", "é "]))
def test_a_known_value_is_found_at_any_offset_and_in_json(value, around):
    known = knowing(value.encode())
    assert kinds(around + value + around, known)
    assert kinds(json.dumps([around + value], ensure_ascii=False), known)


def test_many_known_values_in_a_long_text():
    values = [a(16).encode() for _ in range(200)]
    found = scan(b"word " * 20_000 + values[150], knowing(*values))
    assert [(each.start, each.value) for each in found] == [(100_000, values[150])]


def test_a_secret_across_the_end_of_a_long_run():
    text = b"ab " * (LONGEST_RUN // 4 - 5) + GITHUB.encode() + b" ab" * 100
    assert kinds(base64.b64encode(text)) == ["github-token"]


def test_places_and_layers():
    encoded = base64.b64encode(STRIPE.encode().hex().encode())
    data = b"a " + GITHUB.encode() + b" b " + encoded + b" c"
    raw, layered = scan(data)
    assert data[raw.start : raw.end] == GITHUB.encode()
    assert (data[layered.start : layered.end], layered.layers) == (encoded, ("base64", "hex"))
    assert GITHUB not in repr(raw)


def test_checksums_agree_with_published_samples():
    # From the documentation of base62-token.js, age and Grafana.
    samples = ["ghp" + "_zQWBuTSOoRi4A9spHcVY5ncnsDkxkJ0mLq17", AGE]
    samples.append("glsa" + "_yscW25imSKJIuav8zF37RZmnbiDvB05G_fcaaf58a")
    for sample in samples:
        assert len(kinds(sample)) == 1, sample
        altered = sample[:-2] + "23"
        assert kinds(altered) == []
        assert altered not in redact(altered)


def test_an_encrypted_or_indented_private_key():
    assert kinds(pem(headers="Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,A1B2\n\n")) == ["private-key"]
    assert kinds(pem("OPENSSH PRIVATE").replace("\n", "\r\n    ")) == ["private-key"]


@pytest.mark.parametrize(
    "text",
    [
        "AKIA" + "IOSFODNN7EXAMPLE",
        "ghp_" + "x" * 36,
        "sk_live_" + "0" * 24,
        "sk_test_" + a(24),
        "sk-ant-api03-your-key-goes-here-and-nowhere-else-ok",
        "task-" + hashlib.md5(b"").hexdigest(),
        "postgres://user:password@db.example.com/app",
        "postgres://app:${DB_PASSWORD}@db.example.com/app",
        f"postgres://app:{a(12)}@localhost/app",
        "-----BEGIN RSA PRIVATE" + " KEY-----\n...\n-----END RSA PRIVATE KEY-----",
        pem("PUBLIC"),
        jwt("1234567890"),
        f"https://files.example.com/a?X-Amz-Credential={AWS}%2F20260101",
        hashlib.sha256(b"").hexdigest(),
        str(uuid.UUID(int=2**127 // 3)),
    ],
)
def test_placeholders_hashes_and_ids_are_not_secrets(text):
    assert kinds(text) == []


def test_random_data_holds_no_secret():
    noise = random.Random(1).randbytes(1_500_000)
    assert kinds(base64.encodebytes(noise)) == kinds(noise.hex()) == kinds(noise) == []


def test_a_flood_of_candidates_is_reported_and_hidden_whole():
    text = "sk- " * 250_000 + GITHUB
    assert kinds(text)[-1] == "unscanned"
    assert redact(text) == "[redacted unscanned]"


def test_threads_scan_at_once():
    known = knowing(b"t7#Kq9vz")
    data = b"filler " * 30_000 + GITHUB.encode() + b" t7#Kq9vz"
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda _: tuple(kinds(data, known)), range(48))) == {("github-token", "secret")}


def test_a_service_owns_its_sites_but_not_their_look_alikes_or_rented_hosts():
    assert belongs("github", "api.github.com")
    assert not belongs("github", "api.github.com.example.net")
    assert not belongs("github", "notgithub.com")
    assert not belongs("aws", "abc.execute-api.eu-west-1.amazonaws.com")


def test_the_first_scans_of_a_process_find_what_later_ones_do(monkeypatch):
    texts = [fake.encode() for fake in FAKES.values()]
    texts += [encode(STRIPE.encode()) for encode in ENCODERS.values()]
    scanner.sieve.compile()
    later = [scan(text) for text in texts]
    monkeypatch.setattr(matcher, "_BEFORE_COMPILING", 1 << 30)
    monkeypatch.setattr(scanner.sieve, "_matcher", None)
    assert [scan(text) for text in texts] == later and any(later)


@pytest.mark.parametrize("escaped", [b"", b"n"])
def test_a_long_run_of_backslashes_inside_base64_is_read_in_one_pass(escaped):
    encoded = base64.b64encode(b"so many plain words come first, " * 6 + GITHUB.encode() + b" and more")
    [found] = scan(encoded[:200] + b"\\" * 500_000 + escaped + encoded[200:])
    assert found.value == GITHUB.encode()
