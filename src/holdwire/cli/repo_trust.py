"""`holdwire repo attest` and `verify`."""

from pathlib import Path
from typing import Annotated

import typer

from holdwire import home
from holdwire.cli import group
from holdwire.cli.options import Base, Json
from holdwire.cli.output import print_json, say, warn
from holdwire.cli.repo_protect import as_person
from holdwire.errors import HoldwireError
from holdwire.ledger.signing import BadSignature, Signer, own_public_key, parse_public_key
from holdwire.repo import changes, ci, git, records

app = group()

_INTEGRITY = "a throwaway key proves integrity only: it says nothing of who ran the gates"


@app.command()
def attest(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write the envelope here.")
    ] = None,
    base: Base = "",
    throwaway: Annotated[
        bool, typer.Option("--throwaway-key", help="Sign with a new key, which proves integrity only.")
    ] = False,
    json: Json = False,
) -> None:
    """Run every gate, and sign the results with the tree's digest. Exit 1 if a gate failed."""
    from holdwire.repo import attest, gate, report

    copy = output.resolve() if output else None
    with as_person() as (control, root, person), home.scratch() as scratch:
        state = attest.tree(root, copy)
        start = changes.named_base(root, base) if base else ci.base(root, records.adopted(control, root))
        change = changes.since(root, start)
        if not (start and change.paths):  # a signature must stand for checks that could have failed
            warn(ci.EVERYTHING)
            change = changes.since(root, "")
        result = gate.run("pre-push", change, control.home)
        if attest.tree(root, copy) != state:
            raise HoldwireError("the tree changed while the gates ran", help="try again when it is still")
        signer = Signer(scratch if throwaway else control.home)
        statement = attest.statement(root, state, result, throwaway=throwaway)
        envelope = attest.seal(statement, signer)
        path = attest.keep(control.home, root, envelope)
        if copy:
            home.write_atomic(copy, envelope, 0o644)
        control.act("repo.attest", person, str(root), tree=state[0], result=statement.predicate.result)
    if json:
        print_json({"path": copy or path, "key": signer.public_key, "statement": statement})
    else:
        say("\n".join([*report.lines(result), report.summary(result)]))
        say(f"signed {state[1]:,} files with the key {signer.public_key}\n{copy or path}")
    if throwaway:
        warn(_INTEGRITY)
    raise typer.Exit(result.failed)


@app.command()
def verify(
    file: Annotated[Path | None, typer.Argument(help="Default: this repository's newest.")] = None,
    key: Annotated[str, typer.Option(help="The public key to trust. Default: this machine's.")] = "",
    integrity: Annotated[bool, typer.Option("--integrity-only", help="Accept any signer.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail if an engine was not run.")] = False,
    json: Json = False,
) -> None:
    """Check an attestation against a trusted key and the present tree. Exit 1 if it does not hold."""
    from holdwire.repo import attest

    root = git.require_root(Path.cwd())
    path = file or attest.newest(home.locate(), root)
    trusted = parse_public_key(key.strip()) if key else None if integrity else own_public_key(home.locate())
    if trusted is None and not integrity:
        raise HoldwireError(
            "this machine has no key to trust", help="give the signer's public key with --key"
        )
    envelope = path.read_bytes()
    problems, statement = [], None
    try:
        statement = attest.unseal(envelope, trusted)
    except BadSignature as error:
        problems.append(str(error))
    gates = statement.predicate.gates if statement else []
    if statement:
        digest = attest.tree(root, envelope=envelope)[0]
        if not any(subject.digest.get("sha256") == digest for subject in statement.subject):
            problems.append("the tree has changed since it was attested")
        accepted = ("passed",) if strict else ("passed", "not run")
        problems += [f"{each.name}: {each.status}" for each in gates if each.status not in accepted]
    if json:
        print_json({"ok": not problems, "problems": problems, "statement": statement})
    elif problems:
        say("\n".join(f"not verified: {problem}" for problem in problems))
    else:
        say("verified: the signature holds, and the tree is as attested")
        say("\n".join(f"  {each.name}: {each.status}" for each in gates))
        if statement and statement.predicate.base != git.empty_tree(root):
            say(f"  only what is new since {statement.predicate.base[:12]} was judged")
    if trusted is None:
        warn("the signer was not checked, so this proves integrity only")
    raise typer.Exit(bool(problems))
