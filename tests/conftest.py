import pytest

from support.llm_server import LlmServer
from support.project import Project


@pytest.fixture
def project(tmp_path):
    """An empty project with a workspace, in which the real `pixie` command runs."""
    return Project(tmp_path / "project")


@pytest.fixture
def llm():
    """A loopback LLM. `project.env = llm.env` points the SDKs at it; `llm.urls` does so without keys."""
    server = LlmServer()
    yield server
    server.close()
