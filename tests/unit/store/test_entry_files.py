import pytest

from pixie.errors import FileFormatError
from pixie.model.captures import NamedData
from pixie.model.events import WrapEvent
from pixie.model.results import TrialInfo, TrialResult, Turn
from pixie.model.rows import Score
from pixie.store import entry_reading, entry_writing, layout
from pixie.store.folder_writer import write_folder
from pixie.store.run_files import RunFiles

LONG, SECRET = "word " * 5000, "sk-ant-" + "a1B2" * 8


def stored(folder, given, read):
    events = [WrapEvent(name="document", purpose="input", data=read)]
    turn = Turn([NamedData("document", given)], [NamedData("reply", "ok")], events)
    trial = TrialResult(0, 0, TrialInfo(id="a", min_scores={"check": 1}), [Score("check", 1.0)], [turn])
    (parent := folder / "dataset-0").mkdir()
    write_folder(str(parent), "entry-0", entry_writing.to_files(trial, RunFiles(folder)))
    return parent / "entry-0"


@pytest.mark.parametrize("is_injected", [True, False])
def test_a_secret_in_a_long_trace_is_removed_whether_or_not_the_inputs_have_it_too(tmp_path, is_injected):
    read = LONG + SECRET
    folder = stored(tmp_path, read if is_injected else LONG, read)
    assert not [file.name for file in folder.iterdir() if SECRET in file.read_text()]
    assert entry_reading.read_trial(folder, 0, 0).evidence.events[0].data == LONG + "[redacted]"


@pytest.mark.parametrize(
    "value", [2**70, "\ud800", "a\u2028b\rc", 1e300, [[[]]], LONG], ids=lambda one: ascii(one)[:9]
)
def test_values_that_the_quick_libraries_refuse_or_could_change_are_read_back(tmp_path, value):
    evidence = entry_reading.read_trial(stored(tmp_path, value, value), 0, 0).evidence
    assert (evidence.inputs[0].value, evidence.events[0].data) == (value, value)


def test_a_number_that_was_edited_to_overflow_is_refused(tmp_path):
    folder = stored(tmp_path, 1, 1)
    (folder / layout.OUTPUTS).write_text('{"name": "reply", "value": 1e999}')
    with pytest.raises(FileFormatError, match="line 1: 1e999"):
        _ = entry_reading.read_trial(folder, 0, 0).evidence
