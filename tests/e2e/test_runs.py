"""`pixie runs`."""

import json
import os
import shutil

import pytest

from pixie.cli.reviewing import runs as runs_command
from support.project import finish, wait_until
from support.scored import run


def listed(project, *args):
    return project.pixie("runs", "--json", *args).json


def test_runs_are_listed_newest_first_as_they_stand(project):
    assert "No runs" in project.pixie("runs").stdout
    first, second = run(project, {"a": 0}).folder, run(project, {"a": 1, "b": 1}).folder
    shutil.rmtree(second / "dataset-0/entry-1")
    first.rename(first.with_name("release"))
    runs = listed(project)["runs"]
    assert [(one["test_id"], one["state"]) for one in runs] == [
        (second.name, "unfinished"),
        ("release", "finished"),
    ]
    assert project.pixie("report", "latest", "--json").json["test_id"] == second.name
    assert "1 failed" in project.pixie("runs").stdout


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_keep_deletes_only_older_runs_and_nothing_else(project, tmp_path):
    folders = [run(project, {"a": 1}).folder for _ in range(4)]
    results = folders[0].parent
    shutil.copytree(folders[0], results / "release")
    folders[1].symlink_to(folders[1].rename(tmp_path / "elsewhere"))
    project.write("pixie_qa/results/notes/meta.json", "{}")
    project.write("pixie_qa/results/20200101-000000-abcdef/meta.json", "{")
    project.write("pixie_qa/results/20200101-000001/meta.json", json.dumps({"testId": "20200101-000001"}))
    project.write("pixie_qa/results/todo.md", "mine")
    before = set(results.iterdir())
    assert project.pixie("runs", "--keep", -1).code == 2
    assert listed(project, "--keep", 9)["deleted"] == []
    assert listed(project, "--keep", 1)["deleted"] == [folders[0].name, folders[2].name]
    assert before - set(results.iterdir()) == {folders[0], folders[2]}
    assert set(results.iterdir()) < before
    assert (tmp_path / "elsewhere/meta.json").exists()
    assert "unreadable" in project.pixie("runs").stdout


def test_keep_spares_a_run_that_is_going_until_it_is_killed(project):
    project.app("import time\ndef run(text):\n    open('started', 'w').close()\n    time.sleep(200)")
    project.dataset([{"input_data": "a", "expectation": "a"}])
    process = project.start("test")
    try:
        wait_until((project.root / "started").exists)
        assert [one["state"] for one in listed(project, "--keep", 0)["runs"]] == ["running"]
        assert project.pixie("report").code == 2
    finally:
        process.kill()
        finish(process)
    assert [one["state"] for one in listed(project)["runs"]] == ["unfinished"]
    assert listed(project, "--keep", 0)["runs"] == []


@pytest.mark.parametrize(
    "damage",
    [
        {"settings": None},
        {"settings": {"repeat": "two"}},
        {"endedAt": "yesterday"},
        {"errors": ["oops"]},
        {"counts": {"passed": 1}},
    ],
    ids=str,
)
def test_a_damaged_meta_file_is_named(project, damage):
    meta = run(project, {"a": 1}).folder / "meta.json"
    meta.write_text(json.dumps(json.loads(meta.read_text()) | damage))
    result = project.pixie("report")
    assert (result.code, f'meta.json: "{next(iter(damage))}' in result.stderr) == (2, True)
    assert listed(project)["runs"][0]["state"] == "unreadable"


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_keep_says_how_far_it_is_and_follows_no_link(project, tmp_path, monkeypatch, capsys):
    folder = run(project, {"a": 1, "b": 1}).folder
    (tmp_path / "mine/entry-0").mkdir(parents=True)
    (folder / "dataset-7").symlink_to(tmp_path / "mine")
    (folder / "dataset-0/entry-9").symlink_to(tmp_path / "mine")
    monkeypatch.setattr(runs_command, "_LOG_EVERY_SECONDS", -1)
    monkeypatch.chdir(project.root)
    runs_command.command(keep=0)
    assert capsys.readouterr().err.splitlines()[-1] == "deleting run 1 of 1: 2 entries gone"
    assert (project.runs(), (tmp_path / "mine/entry-0").exists()) == ([], True)
