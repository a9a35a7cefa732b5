import pytest

from holdwire.analysis.secrets.matcher import Matcher


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("holdwire.analysis.secrets.matcher.cache_from_source", lambda _: f"{tmp_path}/kept/x")
    return tmp_path / "kept"


def test_a_damaged_file_is_compiled_again(folder):
    Matcher([b"ab+c"])
    [file] = folder.iterdir()
    whole = file.read_bytes()
    for damaged in (b"", whole[:-9], whole[:200] + bytes(50) + whole[250:]):
        file.write_bytes(damaged)
        assert Matcher([b"ab+c"]).ends(b"xabbc", 1) == [(0, 5)]


def test_other_patterns_do_not_get_the_kept_ones(folder):
    Matcher([b"one"])
    assert Matcher([b"two"]).ends(b"one two", 9) == [(0, 7)]


def test_a_folder_that_cannot_be_written_costs_only_time(folder):
    folder.touch()
    assert Matcher([b"one"]).ends(b"one", 1) == [(0, 3)]


def test_a_sessions_values_stay_off_the_disk(folder):
    Matcher([b"shadow"], literal=True)
    assert not folder.exists()
