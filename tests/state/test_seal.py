import pytest

from holdwire.state.seal import seal, unseal

KEY = bytes(32)


@pytest.mark.on_files
def test_a_note_opens_only_whole_and_under_its_own_key():
    sealed = seal(KEY, ["page", "private words"])
    assert b"private" not in sealed and sealed != seal(KEY, ["page", "private words"])
    assert unseal(KEY, sealed) == ["page", "private words"]
    assert unseal(b"\1" * 32, sealed) is None
    for at, byte in enumerate(sealed):
        assert unseal(KEY, sealed[:at]) is None
        assert unseal(KEY, sealed[:at] + bytes([byte ^ 1]) + sealed[at + 1 :]) is None
