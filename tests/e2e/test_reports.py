"""The terminal, JUnit and Markdown reports."""

import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from support.markdown import github, outside_code
from support.project import Project, cases, environment

SECRET = "sk-ant-" + "a1" * 15
HOSTILE = (
    f"EVIL a|b \\| <img src=x> @octocat #1 [x](http://e.example) ``` ]]> [red] \x1b[2J \x00 \ufffe \ud800 {SECRET}"
    "\n```\n# EVIL </details>"
)
# What Jenkins's junit-10.xsd allows, and after it what it requires.
JUNIT = {
    "testsuites": ("name time tests failures errors", ""),
    "testsuite": ("time skipped timestamp", "name tests failures errors"),
    "testcase": ("time classname", "name"),
    **dict.fromkeys(("failure", "error", "skipped"), ("type message", "")),
}


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("hostile"))
    project.app(f"""
        TEXT = {HOSTILE!r}
        def run(mode):
            print(TEXT)
            if mode == "crash":
                raise RuntimeError(TEXT)
            return TEXT
        def judge(evaluable):
            return pixie.Evaluation(0, TEXT)
        later = pixie.create_agent_evaluator("later", TEXT)
    """)
    name = "EVIL | <b> @octocat `x`"
    judge = {"use": "app.py:judge", "name": name}
    entries = [
        {
            "id": name,
            "description": HOSTILE,
            "input_data": "",
            "expectation": HOSTILE + "!",
            "evaluators": [judge],
            "eval_input": [{"name": name, "value": 1}],
        },
        {"id": "crash", "input_data": "crash", "expectation": ""},
        {"id": "later", "input_data": "", "evaluators": ["app.py:later"]},
        {"id": "no-expectation", "input_data": ""},
        {"id": "fine", "input_data": "", "expectation": HOSTILE},
    ]
    project.dataset(entries)
    project.write("pixie_qa/datasets/broken.json", "{")
    result = project.pixie("test", "--junit", "out/junit.xml", "--markdown", "out/report.md")
    assert result.code == 2
    return project, result


def test_junit_keeps_to_the_schema_and_to_each_kind_of_outcome(hostile):
    path = hostile[0].root / "out/junit.xml"
    root = ElementTree.parse(path).getroot()
    for element in root.iter():
        optional, required = (set(names.split()) for names in JUNIT[element.tag])
        assert required <= set(element.attrib) <= required | optional
    kinds = [[child.tag for child in case] for case in root.iter("testcase")]
    assert kinds == [["failure"], ["error"], ["skipped"], ["error"], [], ["error"]]
    assert [root.get(key) for key in ("tests", "failures", "errors")] == ["6", "1", "3"]
    assert "<img src=x> @octocat" in root.find(".//failure").text
    assert SECRET not in path.read_text("utf-8")


def test_markdown_has_users_text_only_as_code(hostile):
    source = (hostile[0].root / "out/report.md").read_text("utf-8")
    assert "EVIL" in source
    assert "EVIL" not in outside_code(source)
    assert "<td><code>EVIL | &lt;b&gt; @octocat `x`</code></td>" in github.render(source)
    assert SECRET not in source


def test_the_terminal_obeys_nothing_in_an_output(hostile):
    project, result = hostile
    for shown in (result.stdout, project.pixie("report", "-v").stdout, project.pixie("grade").stdout):
        assert "[red] \\x1b[2J \\x00" in shown
        assert "\x1b" not in shown
        assert SECRET not in shown


def test_report_writes_what_test_wrote(hostile):
    project, _ = hostile
    assert project.pixie("report", "--junit", "junit.xml").code == 2
    assert (project.root / "junit.xml").read_bytes() == (project.root / "out/junit.xml").read_bytes()


def test_a_report_that_cannot_be_written_is_an_error(hostile):
    result = hostile[0].pixie("report", "--markdown", "pixie_qa")
    assert "cannot write pixie_qa" in result.stderr


@pytest.mark.skipif(os.name == "nt", reason="no /dev/stdout")
def test_a_report_sent_to_standard_output_does_not_replace_the_log_behind_it(hostile):
    log = hostile[0].write("job.log", "earlier\n")
    with log.open("a") as stdout:
        command = [sys.executable, "-m", "pixie", "report", "--markdown", "/dev/stdout"]
        subprocess.run(command, cwd=log.parent, stdout=stdout, env=environment())
    assert log.read_text("utf-8").startswith("earlier")
    assert "pixie is broken" in log.read_text("utf-8")


def test_long_failures_show_where_they_differ_and_fit_a_comment(project):
    project.app("def run(number): return '語' * 5000 + 'actual end'")
    project.dataset([{"input_data": n, "expectation": "語" * 5000 + "wanted end"} for n in range(40)])
    result = project.pixie("test", "--markdown", "report.md")
    source = (project.root / "report.md").read_text("utf-8")
    assert '語wanted end"' in result.stdout
    assert len(source.encode()) <= 65_536
    assert "cut here to fit" in outside_code(source)


def test_a_small_green_run_is_quiet_and_imports_no_statistics_library(project):
    project.app("def run(text): return text")
    project.dataset([{"input_data": "a", "expectation": "a"}])
    result = project.pixie("test", PYTHONPROFILEIMPORTTIME=1)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "pixie.analysis.intervals" in imported
    assert not imported & {"numpy", "scipy", "statistics", "rich", "pixie.analysis.comparison"}
    assert len([line for line in result.stdout.splitlines() if line]) <= 7


def test_an_entrys_title_lacks_the_secrets_that_only_their_keys_show(project):
    project.app("def run(login):\n    return 'no'")
    project.dataset([{"input_data": {"user": "bob", "password": "Zq7horse91z"}, "expectation": "ok"}])
    commands = (["test", "--markdown", "r.md"], ["dataset", "run", "main"], ["dataset", "list", "main"])
    shown = [project.pixie(*words).text for words in commands] + [(project.root / "r.md").read_text("utf-8")]
    assert all("bob [redacted]" in one and "horse" not in one for one in shown)


def test_the_page_links_each_entry_of_an_error_by_its_own_name(project):
    project.app("def run(text):\n    raise ValueError")
    project.dataset(cases("zeta", "alpha"))
    project.test("--concurrency", 1, "--html", "r.html")
    links = re.findall(r'entry=(\w+)">(\w+)</a>', (project.root / "r.html").read_text("utf-8"))
    assert links == [("zeta", "zeta"), ("alpha", "alpha")]
