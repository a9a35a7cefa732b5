"""Each test here runs on both implementations of storage, unless it is marked as being about files."""

import pytest


def pytest_generate_tests(metafunc):
    if not metafunc.definition.get_closest_marker("on_files"):
        metafunc.parametrize("storage", ["files", "postgres"], indirect=True)


@pytest.fixture(autouse=True)
def storage(request):
    if getattr(request, "param", "") == "postgres":
        request.getfixturevalue("database")
