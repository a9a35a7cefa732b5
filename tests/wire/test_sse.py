import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdwire.errors import HoldwireError
from holdwire.wire import sse


def parse(*chunks):
    parser = sse.Parser()
    return [event for chunk in chunks for event in parser.feed(chunk)]


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_fields_comments_and_line_ends(end):
    stream = b"\xef\xbb\xbfevent: a\nid: 7\ndata:1\ndata:  2\n\n: hi\n\n\n\ndata\n\ndata: cut off\n"
    events = parse(stream.replace(b"\n", end))
    assert [(e.name, e.data, e.id) for e in events] == [("a", b"1\n 2", "7"), ("", None, ""), ("", b"", "")]
    assert events[1].raw == b": hi\n\n"


@given(st.lists(st.sampled_from([b"data:", b"event: ", b"x", b" ", b":", b"\n", b"\r", b"\xef\xbb\xbf"])))
def test_byte_by_byte_gives_the_same_events(pieces):
    stream = b"".join(pieces) + b"\n\n"
    assert parse(*(bytes([byte]) for byte in stream)) == parse(stream)


def test_encoded_events_read_back():
    [event] = parse(sse.encode(b"a\nb", "message", "3"))
    assert (event.name, event.data, event.id) == ("message", b"a\nb", "3")


def test_an_endless_event_is_refused():
    with pytest.raises(HoldwireError, match="longer than 10 bytes"):
        sse.Parser(limit=10).feed(b"data: 0123456789")
