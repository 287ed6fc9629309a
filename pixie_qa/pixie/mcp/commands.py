"""Runs pixie's commands for the server, each in a process of its own, and returns their JSON."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import anyio

from pixie import plain, redaction
from pixie.analysis.gate import BROKEN
from pixie.api.fresh.process import FreshRun
from pixie.errors import MechanicalError, UsageError
from pixie.plain import JsonObject
from pixie.store.following import count_trials
from pixie.store.reader import read_run

_POLL_SECONDS = 0.2
_STOP_SECONDS = 30
_LOG_BYTES = 6000


@dataclass(frozen=True)
class Commands:
    root: Path
    environment: Mapping[str, str]
    """The variables from before `.env` was loaded, so that each command reads that file as it is by then."""

    def inside(self, name: str | Path) -> str:
        """Return a name or a path as it is, unless it leads out of the project."""
        if "\0" in str(name) or not Path(os.path.realpath(self.root / name)).is_relative_to(self.root):
            raise UsageError(f"{str(name)!r} is outside the project", f"Name something under {self.root}.")
        return str(name)

    async def run(self, command: str, *names: str, **flags: object) -> JsonObject:
        """Run a command that has `--json`. `names` are its datasets, runs or files."""
        words = [sys.executable, "-P", "-m", "pixie", *command.split(), *self._arguments(names, flags)]
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as log:
            done = await anyio.run_process(
                words,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
                check=False,
                cwd=self.root,
                env=self.environment,
            )
            return _document(done.returncode, output, log)

    async def test(
        self, on_progress: Callable[[int, int], Awaitable[None]], *names: str, **flags: object
    ) -> JsonObject:
        """Run `pixie test`. If the call is cancelled, the run stops as at Ctrl-C and keeps its finished entries."""
        arguments, reported = self._arguments(names, flags), None
        with (
            tempfile.TemporaryFile() as output,
            tempfile.TemporaryFile() as log,
            FreshRun(arguments, cwd=self.root, env=self.environment, stdout=output, stderr=log) as run,
        ):
            try:
                run.start()
                while True:
                    has_ended = run.poll() is not None
                    progress = await anyio.to_thread.run_sync(_progress, run.folder)
                    if progress is not None and progress != reported:
                        reported = progress
                        await on_progress(*progress)
                    if has_ended:
                        return _document(code := run.wait(), output, log) | {"exit_code": code}
                    await anyio.sleep(_POLL_SECONDS)
            finally:
                run.stop()
                with anyio.move_on_after(_STOP_SECONDS, shield=True):
                    while run.poll() is None:
                        await anyio.sleep(_POLL_SECONDS)
                run.kill()

    def _arguments(self, names: Sequence[str], flags: Mapping[str, object]) -> list[str]:
        """Write each value so that it cannot be taken for a flag. A flag that is None or False is left out."""
        words = ["--json"]
        for key, given in flags.items():
            flag = f"--{key.replace('_', '-')}"
            for value in given if isinstance(given, list) else [given]:
                if value is not None and value is not False:
                    words += [flag] if value is True else ["-k" if key == "k" else flag, str(value)]
        if any("\0" in word for word in words):
            raise UsageError("an argument holds a NUL character", "Remove it.")
        return [*words, "--", *map(self.inside, names)]


def _progress(folder: Path | None) -> tuple[int, int] | None:
    """Return how many trials have finished, and how many are planned."""
    with suppress(MechanicalError, OSError):  # The run is writing these files.
        if folder is not None:
            run = read_run(folder)
            return count_trials(run), run.info.planned * run.info.settings.repeat
    return None


def _document(code: int, output: IO[bytes], log: IO[bytes]) -> JsonObject:
    output.seek(0)
    try:
        document: JsonObject = plain.loads(output.read().decode())
    except ValueError:
        raise MechanicalError(f"pixie exited with {code}", detail=_end_of(log)) from None
    # A command such as `dataset list` prints what it could read, and names the rest only on standard error.
    if code == BROKEN and document.keys().isdisjoint(("errors", "problems")):
        document["problems"] = _end_of(log)
    return document


def _end_of(log: IO[bytes]) -> str:
    log.seek(max(log.seek(0, os.SEEK_END) - _LOG_BYTES, 0))
    said = log.read().decode(errors="replace")
    # A secret that the start cuts in two would not be recognised, so the first line goes.
    said = said.partition("\n")[2] if log.tell() > _LOG_BYTES else said
    return redaction.redact_text(said.strip())
