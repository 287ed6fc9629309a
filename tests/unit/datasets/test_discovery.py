"""Finding a dataset by the "name" in its file."""

import pytest

from pixie.datasets import discovery
from pixie.project import Project

REST = '"runnable": "app.py:run", "entries": []'


@pytest.mark.parametrize(
    ("file", "text", "name"),
    [
        ("a.json", "{" + REST + ',\n"name"\n:\n"my orders"}', "my orders"),
        ("a.json", r'{"name": "caf\u00e9", ' + REST + "}", "café"),
        ("a.json", r'{"name": "\u8ba2\u5355", ' + REST + "}", "订单"),
        ("a.json", '{"name": 2024, ' + REST + "}", "2024"),
        ("a.yaml", "{'name': 'it''s', " + REST + "}", "it's"),
        ("a.yaml", "{description: &same orders, name: *same, " + REST + "}", "orders"),
        ("a.yaml", "name:  # short\n  orders\nrunnable: app.py:run\nentries: []", "orders"),
    ],
)
def test_a_name_is_found_however_it_is_written_and_other_files_are_not_parsed(
    tmp_path, monkeypatch, file, text, name
):
    project = Project(tmp_path)
    project.dataset_dir.mkdir(parents=True)
    (project.dataset_dir / file).write_text(text)
    (project.dataset_dir / "other.json").write_text("{" + REST + ', "description": "orders"}')
    read, read_dataset = [], discovery.read_dataset
    monkeypatch.setattr(discovery, "read_dataset", lambda path: read.append(path) or read_dataset(path))
    assert discovery.files_named(project, name) == read == [project.dataset_dir / file]
