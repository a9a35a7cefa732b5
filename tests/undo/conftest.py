import pytest

from tests.undo.project import Project


@pytest.fixture
def project(tmp_path, guard, cli):
    return Project(tmp_path / "project", guard, cli)
