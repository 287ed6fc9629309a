"""This module writes an entry's folder whole or not at all.

Creating files costs more than running a quick entry, and a thread could not overlap the two for want of
the GIL. So a busy run calls `serve` in a process of its own, which is why this module imports so little.
"""

import marshal
import os
import sys

from pixie.frames import read_frames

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


def serve() -> None:
    """Write the folder that each frame on standard input describes, until an empty frame or the end."""
    for frame in read_frames(sys.stdin.buffer):
        if not frame:
            return
        parent, name, contents = marshal.loads(frame)
        try:
            write_folder(parent, name, contents, ".draft-of-writer")
        except OSError as error:
            sys.exit(error.strerror)
