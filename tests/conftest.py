import pytest

from support.project import Project


@pytest.fixture
def project(tmp_path):
    """An empty project with a workspace, in which the real `pixie` command runs."""
    return Project(tmp_path / "project")
