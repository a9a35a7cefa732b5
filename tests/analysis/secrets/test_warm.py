from holdwire.analysis import secrets
from holdwire.analysis.secrets import matcher, scanner


def test_a_warm_process_compiles_nothing_for_its_first_long_text(monkeypatch):
    scanner.matchers.cache_clear()
    secrets.warm()
    monkeypatch.delattr(matcher.hyperscan, "Database")
    assert secrets.scan(b"An ordinary sentence. " * 1000) == []
