"""What fails against a baseline, and which baseline files are refused."""

from xml.etree import ElementTree

import pytest

from support.project import REPOSITORY
from support.scored import run

FIXTURE = REPOSITORY / "tests/fixtures/baseline-1.json"


@pytest.mark.parametrize(
    ("steps", "args", "code", "said"),
    [
        ({"good": 0, "known": 1, "broken": 1}, (), 1, "1 regressed"),
        ({"good": "crash", "known": 0, "broken": 1}, ("--min-pass-rate", 0), 1, "1 regressed"),
        ({"good": 1, "known": 0, "broken": 1, "added": 0}, (), 1, "1 new failure"),
        ({"good": 1, "known": "crash", "broken": 1}, (), 1, "1 regressed"),
        ({"good": 1, "known": 0, "broken": 0}, (), 1, "1 new failure"),
        ({"good": 1, "broken": 1}, (), 1, "1 gone"),
        ({"good": 1, "known": 0, "broken": 1}, ("-k", "good"), 0, "nothing regressed"),
        ({"good": 1, "known": 0, "broken": "miss"}, (), 2, "1 known failure, cannot tell for 1"),
        ({"good": 1, "known": 0, "broken": 1}, ("--min-pass-rate", 0.9), 1, "below --min-pass-rate"),
    ],
)
def test_what_fails_against_a_baseline(project, steps, args, code, said):
    """The fixture is a baseline of format 1, which every later version must open."""
    result = run(project, steps, "--baseline", FIXTURE, *args)
    assert result.code == code
    assert said in result.stderr


def test_junit_agrees_with_the_baseline(project):
    run(project, {"known": 0, "fell": 1, "left": 1})
    run(project, {"known": 0, "fell": 0}, "--baseline", "latest", "--junit", "junit.xml")
    cases = ElementTree.parse(project.root / "junit.xml").iter("testcase")
    assert {case.get("name"): case[0].tag for case in cases} == {
        "known": "skipped",
        "fell": "failure",
        "left": "failure",
    }


def test_a_damaged_baseline_is_refused_before_anything_runs(project):
    project.write(
        "baseline.json", FIXTURE.read_text().replace('"format_version": 1', '"format_version": 2').encode()
    )
    result = run(project, {"good": 1}, "--baseline", "baseline.json")
    assert result.code == 2
    assert "baseline.json" in result.stderr
    assert "Upgrade pixie" in result.stderr
    assert not project.runs()


def test_an_empty_baseline_as_from_an_unset_variable_does_not_lift_the_gate(project):
    run(project, {"good": 1})
    assert project.pixie("report", "--baseline", "").code == 2
