"""`--server`, which makes a terminal command act on a server instead of this machine."""

import contextlib
import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from holdwire.errors import HoldwireError

if TYPE_CHECKING:
    from holdwire.edge.client import Client
    from holdwire.edge.protocol import RecordEvent

JOB_SECONDS = 600  # for an answer that needs all of history


def reader(url: str, seconds: float = 0) -> "Client":
    from holdwire.edge.client import TIMEOUT, Client, address
    from holdwire.home import locate
    from holdwire.state import enrolment

    authority = ""
    with contextlib.suppress(HoldwireError, OSError):  # a damaged enrolment must not keep an operator out
        if (enrolled := enrolment.load(locate())) and enrolled.url == address(url):
            authority = enrolled.authority
    return Client(url, os.environ.get("HOLDWIRE_TOKEN", ""), authority, seconds or TIMEOUT)


def follow(url: str, after: str) -> Iterator["RecordEvent"]:
    """The server's live stream, taken up again wherever it breaks."""
    from holdwire.cli import output
    from holdwire.edge.client import Unreachable
    from holdwire.edge.protocol import RecordEvent
    from holdwire.wire.sse import Parser

    while True:
        parser = Parser()
        try:
            for chunk in reader(url).stream("/v1/events", after=after):
                for event in parser.feed(chunk):
                    if event.name == "gap":
                        output.warn("Some records were missed.")
                    elif event.data:
                        after = event.id
                        yield msgspec.json.decode(event.data, type=RecordEvent)
        except Unreachable:
            time.sleep(1)
