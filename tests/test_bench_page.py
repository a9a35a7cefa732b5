"""A benchmark renews the rows that docs/performance.md shows, and adds none."""

from importlib import import_module

from bench import page
from bench.harness import Row

PAGE = """Measured on an abacus.

| bench | measure | figure | target | met |
|---|---|---|---|---|
| hooks | cold start | 9 ms | < 10 ms | yes |
| hooks | needs the corpus | 3 ms |  |  |
| proxy | cold start | 5 ms |  |  |
"""


def test_only_a_shown_row_of_that_benchmark_changes():
    rows = [Row("cold start", "12 ms", "< 10 ms", False), Row("not shown", "1 ms")]
    text, stale = page.renew(PAGE, "hooks", rows)
    machine, *rest = text.splitlines()
    assert "cores" in machine
    assert rest == PAGE.replace("9 ms | < 10 ms | yes", "12 ms | < 10 ms | **no**").splitlines()[1:]
    assert stale == ["needs the corpus"]


def test_a_benchmark_without_rows_leaves_the_page_alone():
    assert page.renew(PAGE, "ledger", [Row("cold start", "1 ms")]) == (PAGE, [])


def test_each_row_of_the_real_page_is_found_once_and_has_its_benchmark():
    text = page.PATH.read_text()
    shown = page.shown(text)
    assert len(set(shown)) == text.count("\n| ") - text.count("\n| bench |")
    assert all(callable(import_module(f"bench.{name}").measure) for name, _ in shown)
