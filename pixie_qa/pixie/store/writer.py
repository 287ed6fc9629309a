"""This module writes a run to disk as it goes."""

from __future__ import annotations

import marshal
import os
import select
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic

from pixie import files, plain, redaction
from pixie.frames import write_frame
from pixie.model import codec
from pixie.model.results import TrialResult
from pixie.model.run import DatasetInfo, RunInfo, now
from pixie.scopes import network, threads
from pixie.store import entry_writing, folder_writer, layout, run_lock
from pixie.store.run_files import RunFiles

# A run is busy, and worth a writing process, once this many entries finish within this many seconds.
_BUSY_ENTRIES, _BUSY_SECONDS = 32, 0.1
_SERVE = "import sys; sys.path.append(sys.argv[1]); from pixie.store.folder_writer import serve; serve()"


def new_test_id() -> str:
    return f"{now():%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"


def _write_model(path: Path, model: RunInfo | DatasetInfo) -> None:
    text = plain.dumps_indented(stored := codec.encode(model))
    text = plain.dumps_indented(redaction.redact(stored)) if redaction.may_hold_secret(text) else text
    files.write_atomically(path, text + "\n")


class RunWriter:
    """A writer stores one run, and holds that run's lock until it is closed."""

    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise files.cannot_write(folder, error) from None
        self.folder = folder
        self._lock = run_lock.acquire(folder)
        self._process: subprocess.Popen[bytes] | None = None
        self._has_room: Callable[[], object] = lambda: True
        self._files = RunFiles(folder)
        self._written = 0
        self._lap_started = monotonic()

    def close(self) -> None:
        try:
            self.flush()
        finally:
            run_lock.release(self._lock)

    def set_aside(self, dataset: int, index: int | None = None) -> None:
        """Take a dataset, or one of its trials, out of the run. It may hold a person's notes, so it is kept."""
        name = layout.dataset_folder(dataset) if index is None else layout.trial_place(dataset, index)
        target = self.folder / layout.SUPERSEDED / f"{name.replace('/', '-')}-{os.urandom(3).hex()}"
        try:
            target.parent.mkdir(exist_ok=True)
            (self.folder / name).rename(target)
        except OSError as error:
            raise files.cannot_write(target, error) from None

    def write_info(self, info: RunInfo) -> None:
        _write_model(self.folder / layout.RUN_INFO, info)

    def write_baseline(self, document: str) -> None:
        files.write_atomically(self.folder / layout.BASELINE, document)

    def write_dataset(self, index: int, info: DatasetInfo) -> None:
        _write_model(self.folder / layout.dataset_folder(index) / layout.DATASET_INFO, info)

    def write_trial(self, trial: TrialResult) -> None:
        parent = f"{self.folder}/{layout.dataset_folder(trial.dataset)}"
        job = (parent, layout.trial_folder(trial.index), entry_writing.to_files(trial, self._files))
        try:
            if self._process is None:
                folder_writer.write_folder(*job)
                self._start_process_if_busy(sum(map(len, job[2].values())))
            elif self._has_room():
                self._send(marshal.dumps(job))
            else:  # The process is behind, so share its work in place of waiting.
                folder_writer.write_folder(*job)
        except OSError as error:
            self.flush()  # This raises the writing process's own error, if it had one.
            raise files.cannot_write(Path(job[0], job[1]), error) from None

    def set_input_hash(self, dataset: int, index: int, input_hash: str) -> None:
        """Mark a stored trial as the answer to its entry with other inputs. Call `flush` first."""
        path = self.folder / layout.trial_place(dataset, index) / layout.CONFIG
        files.write_atomically(path, plain.dumps(files.read_json(path) | {"inputHash": input_hash}) + "\n")

    def flush(self) -> None:
        """Wait until every trial given so far is on disk."""
        if self._process is None:
            return
        with suppress(OSError):
            self._send(b"")  # Closing the pipe is not enough, since a forked child may hold it open.
        process, self._process = self._process, None
        reason = process.communicate()[1].decode(errors="replace").strip()
        if process.returncode:
            raise files.cannot_write(self.folder, reason or "the process that writes results was killed")

    def _send(self, frame: bytes) -> None:
        assert self._process is not None and self._process.stdin is not None
        write_frame(self._process.stdin, frame)

    def _start_process_if_busy(self, entry_bytes: int) -> None:
        self._written += 1
        # On Windows the process could not inherit the lock, so a killed run would seem over while it still wrote.
        if self._written % _BUSY_ENTRIES or sys.platform == "win32":
            return
        lap, self._lap_started = monotonic() - self._lap_started, monotonic()
        if lap < _BUSY_SECONDS:
            # In a session of its own, it outlives Ctrl-C or kill -9 for long enough to write what it was sent.
            with threads.inside(None, network.OWN):
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", _SERVE, Path(__file__).parents[2]],
                    env=os.environ | {"PIXIE_PARENT": ""},  # It must not join an entry that started this run.
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                    pass_fds=(self._lock,),
                )
            assert self._process.stdin is not None
            _widen(self._process.stdin.fileno(), 16 * entry_bytes)
            poll = select.poll()
            poll.register(self._process.stdin, select.POLLOUT)
            self._has_room = lambda: poll.poll(0)


def _widen(pipe: int, size: int) -> None:
    """With Linux's usual 64 KB, the run would wait on every large entry."""
    if sys.platform == "linux" and size > 1 << 16:
        import fcntl

        with suppress(OSError):  # The system may allow less than its usual most, 1 MB.
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, min(size, 1 << 20))
