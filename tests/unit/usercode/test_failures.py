"""Telling a broken set-up from an app that failed."""

import pytest

from pixie.usercode.failures import failure_row


@pytest.mark.parametrize(
    ("error", "name"),
    [
        (ExceptionGroup("invalid order", [TypeError("id is no number")]), "TypeError"),
        (SyntaxError("the model's code is broken", ("x" * 5000, 1, 1, "if")), "SyntaxError"),
    ],
)
def test_an_exception_with_no_place_is_the_apps(tmp_path, error, name):
    row = failure_row(error, tmp_path)
    assert (row.kind, row.error.type) == ("app", name)
