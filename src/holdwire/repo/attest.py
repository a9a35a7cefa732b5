"""An in-toto statement of the tree and its gates' results, signed in a DSSE envelope."""

import base64
import hashlib
import os
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field

from holdwire import __version__
from holdwire.errors import HoldwireError
from holdwire.home import write_atomic
from holdwire.ledger.signing import BadSignature, Signer, is_signed_dsse
from holdwire.repo import git
from holdwire.repo.gate import GateOutcome, GateReport
from holdwire.repo.view import FileTree
from holdwire.runtime.git import git_mode

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT = "https://in-toto.io/Statement/v1"
PREDICATE = "urn:holdwire:repository-gate:v1"


class Subject(Struct, frozen=True):
    name: str
    digest: dict[str, str]


class Predicate(Struct, frozen=True, rename="camel"):
    result: Literal["passed", "incomplete", "failed"]
    gates: list[GateOutcome]
    stage: str
    base: str  # only what was introduced since this commit counts
    commit: str
    files: int
    time: str
    holdwire: str
    throwaway_key: bool


class _Kind(Struct, frozen=True, rename="camel"):
    type: str = field(name="_type")
    predicate_type: str


class Statement(_Kind, frozen=True):
    subject: list[Subject]
    predicate: Predicate


class Signature(Struct, frozen=True):
    sig: str
    keyid: str = ""  # the public key, which is only a hint


class Envelope(Struct, frozen=True, rename="camel"):
    payload: str
    payload_type: str
    signatures: list[Signature]


def tree(root: Path, output: Path | None = None, envelope: bytes | None = None) -> tuple[str, int]:
    """The digest and the number of the files that git does not ignore, less the attestation itself.

    That is the file at `output` when it is made, and any copy of `envelope` when it is checked.
    """
    whole, count = hashlib.sha256(), 0
    own = None if envelope is None else hashlib.sha256(envelope).hexdigest()
    for path in sorted(FileTree(root).files, key=os.fsencode):
        file = root / path
        if file == output:
            continue
        mode = git_mode(file.lstat().st_mode)
        if file.is_symlink():
            digest = hashlib.sha256(os.fsencode(os.readlink(file))).hexdigest()
        elif file.is_dir():  # a submodule, or a repository inside this one
            mode, digest = "160000", tree(file)[0] if (file / ".git").exists() else ""
        else:
            with file.open("rb") as content:
                digest = hashlib.file_digest(content, "sha256").hexdigest()
        if digest == own:
            continue
        whole.update(os.fsencode(f"{mode} {digest} {path}\0"))
        count += 1
    return whole.hexdigest(), count


def statement(root: Path, state: tuple[str, int], report: GateReport, *, throwaway: bool) -> Statement:
    missing = any(each.status == "not run" for each in report.outcomes)
    predicate = Predicate(
        "failed" if report.failed else "incomplete" if missing else "passed",
        report.outcomes, report.stage, report.base, git.commit(root, "HEAD"), state[1],
        f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", __version__, throwaway,
    )  # fmt: skip
    return Statement(STATEMENT, PREDICATE, [Subject(root.name, {"sha256": state[0]})], predicate)


def seal(signed: Statement, signer: Signer) -> bytes:
    payload = msgspec.json.encode(signed)
    sig = base64.b64encode(signer.sign_dsse(PAYLOAD_TYPE, payload)).decode()
    envelope = Envelope(base64.b64encode(payload).decode(), PAYLOAD_TYPE, [Signature(sig, signer.public_key)])
    return msgspec.json.encode(envelope) + b"\n"


def unseal(data: bytes, public_key: str | None) -> Statement:
    """With no key, the envelope's own is used, which shows only that it is intact."""
    try:
        envelope = msgspec.json.decode(data.decode("utf-8-sig"), type=Envelope)
        payload = _decoded(envelope.payload)
        if not any(
            is_signed_dsse(public_key or each.keyid, envelope.payload_type, payload, _decoded(each.sig))
            for each in envelope.signatures
        ):
            raise BadSignature(
                "the attestation was not signed by this key, or has been changed",
                help="give its signer's public key with --key",
            )
        kind = msgspec.json.decode(payload, type=_Kind)
        if (envelope.payload_type, kind.type, kind.predicate_type) != (PAYLOAD_TYPE, STATEMENT, PREDICATE):
            raise BadSignature(
                f"the attestation is of the kind `{kind.predicate_type}`, which this Holdwire does not read",
                help="upgrade Holdwire, if it made this attestation",
            )
        return msgspec.json.decode(payload, type=Statement)
    except (ValueError, RecursionError) as error:
        raise BadSignature(f"the attestation cannot be read: {error}") from error


def _decoded(text: str) -> bytes:
    """DSSE allows either alphabet."""
    return base64.b64decode(text.replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4))


def _folder(home: Path, root: Path) -> Path:
    return home / "attestations" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def keep(home: Path, root: Path, envelope: bytes) -> Path:
    path = _folder(home, root) / f"{time.time_ns()}.intoto.json"
    write_atomic(path, envelope)
    return path


def newest(home: Path, root: Path) -> Path:
    if kept := max(_folder(home, root).glob("*.intoto.json"), default=None):
        return kept
    raise HoldwireError(f"`{root}` has no attestation", help="run `holdwire repo attest`, or name a file")
