"""Saving a run's changes to the recordings folder, and pruning it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from pixie import files
from pixie.errors import MechanicalError
from pixie.llm.recordings import shared
from pixie.llm.recordings.file import read_recording
from pixie.llm.recordings.folder import SETUP, file_name
from pixie.model.exchanges import RecordingChanges
from pixie.project import Project


class RecordingWriter:
    """After each `save` the files on disk are whole, so a run may be killed before `tidy`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._changed_folders: set[Path] = set()
        self._new_parts: set[Path] = set()
        self._successions: Counter[tuple[Path, Path]] = Counter()
        """How many recordings have gone over from one shared part to another."""

    def save(self, changes: RecordingChanges) -> None:
        for name, content in changes.items():
            path = self._folder / name
            if content is None:
                self.delete(path)
            elif path.parent.name != shared.FOLDER:
                self._note_successions(path, str(content))
                self._changed_folders.add(path.parent)
                files.write_atomically(path, content)
            elif isinstance(content, bytes) or not path.exists():
                self._new_parts.add(path)
                files.write_atomically(path, content)

    def delete(self, recording: Path) -> None:
        self._changed_folders.add(recording.parent)
        _delete(recording)

    def tidy(self) -> None:
        """Delete the shared files that no recording refers to. A changed prompt takes its predecessor's name."""
        users: dict[Path, list[Path]] = defaultdict(list)
        for folder in self._changed_folders:
            for recording in sorted(folder.glob("*.json")):
                for part in _parts_in(recording):
                    users[part].append(recording)
        for (old, new), _ in self._successions.most_common():
            if old not in users and new in users and new in self._new_parts:
                users[old] = users.pop(new)
                _rename(new, old, users[old])
        for folder in self._changed_folders:
            for part in (folder / shared.FOLDER).glob("*"):
                if part not in users and shared.OWN_NAME.fullmatch(part.name):
                    _delete(part)
            with suppress(OSError):
                folder.rmdir()  # only if it is now empty

    def _note_successions(self, recording: Path, text: str) -> None:
        before, after = _parts_in(recording), _parts_in(recording, text)
        gone = [part for part in before if part not in after and part.suffix == ".json"]
        for new in (part for part in after if part not in before):
            if old := next((part for part in gone if _kind(part) == _kind(new)), None):
                gone.remove(old)
                self._successions[old, new] += 1


def prune(project: Project, entry_ids: Mapping[str, Collection[str]], *, are_all_datasets: bool) -> int:
    """Delete the recordings of entries that these datasets no longer have, and of datasets that are gone."""
    kept = {file_name(dataset): {SETUP, *map(file_name, ids)} for dataset, ids in entry_ids.items()}
    writer, deleted = RecordingWriter(project.recordings_dir), 0
    for path in sorted(project.recordings_dir.glob("*/*.json")):
        names = kept.get(path.parent.name)
        if (not are_all_datasets) if names is None else path.name.partition(".")[0] in names:
            continue
        try:
            labels = read_recording(path).document
        except MechanicalError:  # what is not a recording is not ours to delete
            continue
        if not str(labels.get("file", ".py")).endswith(".py"):  # No path shows that a module is gone.
            continue
        owner = project.root / str(labels.get("datasetPath") or labels.get("file"))
        # A dataset that is kept elsewhere is run by its path, and is not among "all".
        if names is not None or not owner.exists() or owner.is_relative_to(project.dataset_dir):
            writer.delete(path)
            deleted += 1
    writer.tidy()
    return deleted


def _rename(part: Path, target: Path, recordings: list[Path]) -> None:
    """The recordings get back the reference that they had, so that only the prompt's file shows in a diff.

    The file lists them, because a recording from another branch may refer to it for its earlier content.
    """
    value = shared.read_part(part)["value"]
    is_its_own_name = shared.natural_name(_kind(target), value) == target.name
    users = [shared.identity(one, files.read_json(one)["recordedAt"]) for one in recordings]
    files.write_atomically(target, shared.part_text(value, None if is_its_own_name else users))
    for recording in recordings:
        files.write_atomically(
            recording, files.read_text(recording).replace(f'"{part.name}"', f'"{target.name}"')
        )


def _parts_in(recording: Path, text: str | None = None) -> list[Path]:
    """The text is searched and not parsed, so that a file with a merge conflict keeps its parts."""
    if text is None:
        with files.reading(recording):
            text = recording.read_text("utf-8", "replace") if recording.exists() else ""
    return [recording.parent / shared.FOLDER / name for name in dict.fromkeys(shared.REFERENCE.findall(text))]


def _kind(part: Path) -> str:
    return part.name.partition("-")[0]


def _delete(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise files.cannot_write(path, error) from None
    with suppress(OSError):
        path.parent.rmdir()  # only if it is now empty
