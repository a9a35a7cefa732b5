"""`holdwire sanitize`: pass a file or standard input through the sanitiser."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from holdwire.analysis.sanitize import sanitize as clean
from holdwire.cli.options import Json
from holdwire.cli.output import print_json
from holdwire.errors import HoldwireError

LARGEST_MB = 64


def sanitize(
    file: Annotated[Path, typer.Argument(help="The text, in UTF-8. `-` is standard input.")] = Path("-"),
    source: Annotated[str, typer.Option(help="Where the text came from. Default: the file's name.")] = "",
    json: Json = False,
) -> None:
    """Strip hidden characters, defuse commands, and frame the text as evidence."""
    piped = str(file) == "-"
    with sys.stdin.buffer if piped else file.open("rb") as stream:
        data = stream.read((LARGEST_MB << 20) + 1)
    if len(data) > LARGEST_MB << 20:
        raise HoldwireError(
            f"`{file}` is larger than {LARGEST_MB} MB", help="pass a part of it, with `tail` say"
        )
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise HoldwireError(f"`{file}` is UTF-16", help="save it as UTF-8")
    text = clean(data.decode("utf-8-sig", errors="replace"), source or ("" if piped else file.name))
    if json:
        print_json({"text": text})
    else:
        sys.stdout.buffer.write(f"{text}\n".encode())
