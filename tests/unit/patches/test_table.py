"""The table of patches: each row takes, nothing is patched twice, and a missing target is an error."""

import inspect
import re
import sys
from importlib import import_module, util
from pathlib import Path
from types import ModuleType

import pytest

import pixie
from pixie.patches import hooks, table
from pixie.patches.during_test import under_test
from pixie.patches.patch import Patch, PatchError

SOURCE = Path(pixie.__file__).parent


def rows(patches):
    return [pytest.param(patch, target, id=target) for patch in patches for target in patch.targets]


def is_pixies(function):
    return getattr(getattr(function, "__code__", None), "co_filename", "").startswith(str(SOURCE))


@pytest.mark.parametrize(("patch", "target"), rows(table.PERMANENT))
def test_each_target_is_replaced_once(patch, target):
    table.install()
    if target.startswith("loky.") and not util.find_spec("loky"):
        pytest.skip("joblib's copy of loky is checked in its place")
    if target.startswith("dspy.") and not util.find_spec("dspy"):
        pytest.skip("tests/stacks runs DSPy")
    if target.startswith("botocore.crt."):
        pytest.importorskip("awscrt")
    if target.startswith(("botocore.", "google.")):
        pytest.importorskip(target.partition(":")[0], reason="tests/stacks runs the clouds' SDKs")
    place = patch.find(target, import_module(target.partition(":")[0]))
    if place is None:
        assert patch.may_be_absent
        return
    layers = []
    layers.append(inspect.unwrap(getattr(*place), stop=layers.append))
    assert sum(map(is_pixies, layers)) == 1


@pytest.mark.parametrize(("patch", "target"), rows(table.DURING_TEST))
def test_a_patch_for_a_test_is_undone_after_it(patch, target):
    place = patch.find(target, sys.modules[target.partition(":")[0]])
    before = getattr(*place)
    with under_test(print):
        assert getattr(*place) is not before
    assert getattr(*place) is before


def test_no_target_is_listed_twice():
    targets = [target for patch in table.PERMANENT + table.DURING_TEST for target in patch.targets]
    assert len(targets) == len(set(targets))


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        ("audit", r"addaudithook\("),
        ("exit", r"os\._exit = "),
        ("fork", r"register_at_fork\("),
        ("import", r"meta_path\.(insert|append)"),
    ],
)
def test_every_hook_in_the_source_is_listed(kind, call):
    found = {
        ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts)
        for path in SOURCE.rglob("*.py")
        if re.search(call, path.read_text("utf-8"))
    }
    assert found == {hook.module for hook in hooks.HOOKS if hook.kind == kind}


@pytest.fixture
def library(monkeypatch):
    monkeypatch.setitem(sys.modules, "library", module := ModuleType("library"))
    return module


def doubling(original):
    return lambda: original() * 2


@pytest.mark.parametrize("target", ["library:send", "library:Client.send"])
def test_a_missing_target_is_an_error_unless_the_row_says_why(library, target):
    Patch([target], doubling, "A reason.", may_be_absent="Only some versions have it.").install()
    with pytest.raises(PatchError, match=r"library\..*send does not exist") as caught:
        Patch([target], doubling, "A reason.").install()
    assert "earlier version of library" in caught.value.fix


def test_a_patch_that_does_not_take_is_an_error(library):
    class Deaf(type):
        def __setattr__(cls, name, value):
            pass

    library.Builtin, library.Client = str, Deaf("Client", (), {"send": len})
    for target, problem in (("Builtin.upper", "cannot be replaced"), ("Client.send", "stayed as it was")):
        with pytest.raises(PatchError, match=problem):
            Patch([f"library:{target}"], doubling, "A reason.").install()


def test_a_library_with_two_names_is_patched_once(library, monkeypatch):
    monkeypatch.setitem(sys.modules, "alias", library)
    library.number = lambda: 1
    Patch(["library:number", "alias:number"], doubling, "A reason.").install()
    assert library.number() == 2
