"""The secrets, decoys and stand-ins that a request from inside the sandbox carries."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from holdwire.analysis.paths import entries
from holdwire.analysis.secrets import UNSCANNED, About, Known, is_fixture, is_secret_file, scan
from holdwire.analysis.secrets.files import values_in
from holdwire.analysis.secrets.formats import SELF_HOSTED
from holdwire.analysis.secrets.matcher import Exhausted
from holdwire.analysis.secrets.unpacking import Unpacker
from holdwire.analysis.traffic import TOOL, Network
from holdwire.analysis.traffic.credentials import Credential
from holdwire.analysis.traffic.request import TABLE, Request
from holdwire.flow import leaving
from holdwire.flow.contents import start_of
from holdwire.flow.labels import Load
from holdwire.flow.memory import Memory
from holdwire.flow.secrets import MOST_PER_CALL, SecretTrail
from holdwire.model import Analysis, Finding

_MOST_FOLDERS = 500  # of the workspace, nearest first, that are searched for files of secrets
_TEMPLATES = (".env.example", ".env.sample", ".env.template")
_NOT_THE_PROJECTS = ("node_modules", "venv", "target", "vendor", "dist", "build", "__pycache__")


def learn(trail: SecretTrail, network: Network) -> None:
    """No hook sees an install script read `.env`, so its values must be known before anything is sent."""
    workspace = network.place.workspace or network.place.cwd
    # A password for development is often the project's name, or the one in the template beside it.
    names = os.fsencode(" ".join([workspace, *(remote.value for remote in network.remotes)]))
    for credential in network.credentials.all.values():
        if credential.real not in names:
            trail.learn(credential.real, credential.about)
    for path in _secret_files(workspace):
        data = start_of(path)
        public = names + b"".join(start_of(f"{os.path.dirname(path)}/{name}") for name in _TEMPLATES)
        for value in {value for _, value, _ in values_in(data) if value in public}:
            data = data.replace(value, b"")
        trail.learn_file(data, path, is_read=False)


def _secret_files(workspace: str) -> Iterator[str]:
    folders = [workspace]
    for folder in islice(folders, _MOST_FOLDERS):
        for entry in entries(folder):
            if entry.is_dir(follow_symlinks=False):
                if entry.name[0] != "." and entry.name not in _NOT_THE_PROJECTS:
                    folders.append(entry.path)
            elif is_secret_file(entry.path) and not is_fixture(entry.path, workspace):
                yield entry.path


class Traffic(NamedTuple):
    """A request, in the run that it belongs to."""

    network: Network
    request: Request
    tool: str = TOOL

    def arguments(self) -> dict[str, object]:
        return self.network.arguments(self.request)

    def trace(self, a: Analysis, memory: Memory) -> None:
        """Add the secrets that go along, who chose the host, and what a person has approved."""
        network, request = self.network, self.request
        trail, findings = memory.secrets, a.facts.findings
        known = (*trail.known(), network.credentials.stand_ins)
        is_conversation = network.is_conversation(request)
        carried = dict.fromkeys(_in_head(request, network, known, trail, is_conversation))
        if is_conversation:
            # What the agent has read is in its conversation, with or without a sandbox.
            for about in () if trail.has_read else _in_body(request, known, only_known=True):
                if not about.decoy:
                    findings.append(
                        Finding("network.unread-secret", f"it holds {Load(about)}", request.target)
                    )
        elif request.body:
            # Tests hold fake keys, and a pack does not say which file an object is.
            only_known = network.is_to_remote(request) or network.is_query(request)
            carried |= {(about, "content"): None for about in _in_body(request, known, only_known=only_known)}
        for about, use in islice(carried, MOST_PER_CALL):
            if about.kind == "stand-in":
                findings += _misused(network.credentials.all[bytes.fromhex(about.name)], request, use)
            else:
                memory.provenance.choose(a, request.target)
                findings += leaving.judge(a, a.facts.effects[0], Load(about), use, "")
        if findings:
            memory.provenance.choose(a, request.target)
            memory.consent.trace(a)
        memory.state_loss(a)


def _in_head(
    request: Request, network: Network, known: tuple[Known, ...], trail: SecretTrail, is_conversation: bool
) -> Iterator[tuple[About, leaving.Use]]:
    authentication, rest = request.head
    for credential in network.credentials.of(request):
        authentication = authentication.replace(credential.stand_in, b"")
    for secret in scan(authentication, known):
        is_login = is_conversation or network.is_to_remote(request)
        if secret.about.decoy or not (is_login or _is_issued(secret.about)):
            yield secret.about, "auth"
    for secret in scan(rest, known):
        if not _is_issued(secret.about):
            yield secret.about, "field" if secret.kind in leaving.PATH_KINDS else "content"
    # A host's name is cut into labels, and recorded in lower case, in which no secret would be recognised.
    labels = request.host.split(".")[:-2]
    for secret in scan(f"{request.host} {''.join(labels)}".encode(), known):
        for label in labels:
            trail.learn(label.lower().encode(), About(secret.kind))
        yield secret.about, "content"


def _is_issued(about: About) -> bool:
    return about.kind in TABLE["issued"] and not about.source


def _in_body(request: Request, known: tuple[Known, ...], *, only_known: bool) -> Iterator[About]:
    """With `only_known`, a token that is known by its format alone is left out."""
    is_encoded = request.header(b"content-encoding").lower() not in (b"", b"identity")
    found: set[About] = set() if request.is_whole else {UNSCANNED}
    try:
        for layer in Unpacker().layers(request.body, encoded=is_encoded):
            abouts = (secret.about for secret in scan(layer, known))
            found.update(about for about in abouts if about.source or about.decoy or not only_known)
    except Exhausted:
        found.add(UNSCANNED)
    yield from sorted(found, key=lambda about: (not about.decoy, about == UNSCANNED))[:MOST_PER_CALL]


def _misused(credential: Credential, request: Request, use: leaving.Use) -> Iterator[Finding]:
    """A stand-in is a decoy, unless an honest program could be logging in where nobody has said it may."""
    about = credential.about
    detail = f"the {'authentication' if use == 'auth' else 'content'} holds the stand-in for {Load(about)}"
    if use == "auth":
        may_be_honest = not about.service or about.service in SELF_HOSTED
    else:
        may_be_honest = not about.service and credential.is_for(request)
    yield Finding("network.credential" if may_be_honest else "decoy.sent", detail, request.target)
