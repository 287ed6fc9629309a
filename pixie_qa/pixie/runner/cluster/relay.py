"""The actor on a Dask worker: it keeps the project's files and an app process, and passes messages."""

from __future__ import annotations

import asyncio
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from time import monotonic
from typing import IO

_POLL_SECONDS = 1.0
PARTING_SECONDS = 10.0
"""How long an app process has to tear down and exit once nobody is listening to it."""


def write_frame(pipe: IO[bytes], data: bytes) -> None:
    pipe.write(len(data).to_bytes(8) + data)
    pipe.flush()


def read_frames(pipe: IO[bytes]) -> Iterator[bytes]:
    """Until the pipe ends. Half a frame, from a process that died writing it, is dropped."""
    while len(header := pipe.read(8)) == 8:
        size = int.from_bytes(header)
        if len(data := pipe.read(size)) < size:
            return
        yield data


class Child:
    """An app process. Threads serve its pipes, so that an app that is stuck never holds up Dask's loop."""

    def __init__(self, folder: Path | None) -> None:
        self.frames: list[bytes] = []
        self.exit_code: int | None = None
        self.heard_at = monotonic()
        self.news = asyncio.Event()
        self.outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._loop = asyncio.get_running_loop()
        # In a session of its own, Ctrl-C reaches it as an order to tear down, and not as a signal.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "pixie.runner.cluster.app_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=folder,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        for serve in (self._read, self._write):
            threading.Thread(target=serve, name="pixie-relay", daemon=True).start()

    def kill(self) -> None:
        """With what it started, which could hold a port or a lock that its successor needs."""
        with suppress(OSError):
            if sys.platform != "win32":
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()

    def end(self) -> None:
        self.outbox.put(None)
        try:
            self._process.wait(PARTING_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe:
            for frame in read_frames(pipe):
                self.heard_at = monotonic()
                if frame:  # an empty one is a heartbeat
                    self._announce(frame)
        self.outbox.put(None)
        if code := self._process.wait():
            self.kill()
        self._announce(code)

    def _announce(self, news: bytes | int) -> None:
        def take() -> None:
            if isinstance(news, bytes):
                self.frames.append(news)
            else:
                self.exit_code = news
            self.news.set()

        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(take)

    def _write(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError), self._process.stdin as pipe:
            for frame in iter(self.outbox.get, None):
                write_frame(pipe, frame)


started_early: list[Child] = []
"""Processes for a local cluster's relays, which load while Dask does."""


class _Belongings:
    """What a relay leaves behind. Dask drops the relay when its coordinator goes, even by kill -9."""

    child: Child | None = None
    folder: Path | None = None

    def clear(self) -> None:
        if self.child is not None:
            self.child.end()
        if self.folder is not None:
            shutil.rmtree(self.folder, ignore_errors=True)

    def clear_soon(self) -> None:
        threading.Thread(target=self.clear, name="pixie-relay", daemon=True).start()


class Relay:
    def __init__(self) -> None:
        self._own = _Belongings()
        self._clear_when_dropped = weakref.finalize(self, self._own.clear_soon)
        self._clear_when_dropped.atexit = False

    async def take_archive(self, part: bytes) -> None:
        from distributed import get_worker

        if self._own.folder is None:  # Dask clears a worker's folder even after the worker is killed
            self._own.folder = Path(tempfile.mkdtemp(prefix="pixie-", dir=get_worker().local_directory))
        with (self._own.folder / "project.zip").open("ab") as archive:
            archive.write(part)

    async def unpack(self) -> None:
        assert self._own.folder is not None
        await asyncio.to_thread(_unpack, self._own.folder / "project.zip", self._own.folder / "project")

    async def start(self) -> None:
        folder = self._own.folder and self._own.folder / "project"
        self._own.child = started_early.pop() if started_early and not folder else Child(folder)

    async def send(self, frame: bytes) -> None:
        self._child.heard_at = monotonic()  # between datasets it has nothing to say
        self._child.outbox.put(frame)

    async def receive(self) -> tuple[list[bytes], int | None, float]:
        """What the process has said, its exit code if it has ended, and for how long it has been silent."""
        child = self._child
        if not child.frames and child.exit_code is None:
            child.news.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await child.news.wait()
        frames, child.frames = child.frames, []
        return frames, child.exit_code, monotonic() - child.heard_at

    async def kill(self) -> None:
        self._child.kill()

    async def close(self) -> None:
        self._clear_when_dropped.detach()
        await asyncio.to_thread(self._own.clear)

    @property
    def _child(self) -> Child:
        assert self._own.child is not None
        return self._own.child


def _unpack(path: Path, folder: Path) -> None:
    folder.mkdir()
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            unpacked = archive.extract(member, folder)
            if member.external_attr >> 16 & 0o100:  # zipfile drops the right to execute
                os.chmod(unpacked, 0o755)
    path.unlink()
