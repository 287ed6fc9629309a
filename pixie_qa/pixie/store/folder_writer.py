"""This module writes an entry's folder whole or not at all.

Creating files costs more than running a quick entry, and a thread could not overlap the two for want of
the GIL. So a busy run calls `serve` in a process of its own, which is why this module imports so little.
"""

from __future__ import annotations

import io
import marshal
import os
import sys
import time

from pixie.frames import read_frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_FULL_PIPE = 4096
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)


def write_folder(parent: str, name: str, contents: dict[str, bytes], draft_name: str = ".draft") -> None:
    """Write the files into a draft folder and rename it. One draft name for all is quicker than a new one each time."""
    draft = f"{parent}/{draft_name}"
    try:
        os.mkdir(draft)
    except FileExistsError:  # A run that was killed left it.
        for leftover in os.listdir(draft):
            os.unlink(f"{draft}/{leftover}")
    for file_name, data in contents.items():
        descriptor = os.open(f"{draft}/{file_name}", _NEW_FILE, 0o666)
        try:
            while data:
                data = data[os.write(descriptor, data) :]
        finally:
            os.close(descriptor)
    os.rename(draft, f"{parent}/{name}")


class _UnhurriedInput(io.FileIO):
    """It pauses once it has read all there was. Waking a reader for each frame would cost the run more than writing it."""

    def __init__(self) -> None:
        super().__init__(sys.stdin.fileno())
        self._is_caught_up = False

    def readinto(self, buffer: WriteableBuffer) -> int | None:
        if self._is_caught_up:
            time.sleep(0.002)
        count = super().readinto(buffer)
        self._is_caught_up = (count or 0) < _FULL_PIPE
        return count


def serve() -> None:
    """Write the folder that each frame on standard input describes, until an empty frame or the end."""
    for frame in read_frames(io.BufferedReader(_UnhurriedInput(), 1 << 20)):
        if not frame:
            return
        parent, name, contents = marshal.loads(frame)
        try:
            write_folder(parent, name, contents, ".draft-of-writer")
        except OSError as error:
            sys.exit(error.strerror)
