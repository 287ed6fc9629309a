"""Loading a project whose settings have a mistake."""

import pytest

from pixie import MechanicalError
from pixie.api.isolation import environment_restored
from pixie.project import find_results_dir, load_project


def assert_refused(project, words):
    with environment_restored(), pytest.raises(MechanicalError, match=words):
        load_project(project.root)


def test_a_variable_that_is_no_pattern_is_named(project, monkeypatch):
    monkeypatch.setenv("PIXIE_REDACT", "(")
    assert_refused(project, "PIXIE_REDACT")


def test_broken_toml_is_named_by_its_line(project):
    project.write("pyproject.toml", "[tool.pixie]\ntimeout = = 2")
    assert_refused(project, "line 2")


def test_settings_that_are_no_table_are_not_ignored(project):
    project.write("pyproject.toml", '[[tool.pixie]]\nllm = "replay"')
    assert_refused(project, "not a table")


def test_the_results_folder_is_found_with_any_settings_that_a_run_accepts(project, monkeypatch):
    project.write("pyproject.toml", '[tool.pixie]\nllm = "Replay"\nroot = "qa"')
    monkeypatch.chdir(project.root)
    assert find_results_dir() == project.root.resolve() / "qa/results"


@pytest.mark.parametrize(
    "line", ["PIXIE_LLM: replay", "set PIXIE_LLM=replay", 'PIXIE_LLM="replay', "PIXIE_LMM=replay"]
)
def test_a_slip_in_dot_env_is_named_by_its_line(project, line):
    project.write(".env", f"# PIXIE_LLM is below\nPIXIE_TRACING=1\nnot ours\n\n{line}\n")
    assert_refused(project, r"\.env, line 5")
