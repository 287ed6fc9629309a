"""The local store of replies that were paid for, from which `auto` answers what the recordings lack.

Each reply is a file. Its name is a hash of whose call it was and of the request, which is itself not stored. Runs share
the folder without a lock: a file has one writer, and one that is half written is not JSON, so it counts as absent.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pixie import files, plain
from pixie.errors import MechanicalError
from pixie.log import log

if TYPE_CHECKING:
    from pixie.model.exchanges import Reply

_BLOCK_BYTES = 4096
"""A file takes a whole number of these on disk."""
_GITIGNORE = "# LLM replies that pixie keeps on this machine. This folder can be deleted at any time.\n*\n"


class TrialKey(NamedTuple):
    """Whose replies these are. Import, setup and teardown have no entry."""

    dataset: str
    entry: str | None = None
    trial: int = 0

    @property
    def prefix(self) -> str:
        return _hashed(*self)


class Sample(NamedTuple):
    """Which reply is meant. Equal requests of other trials, callers and servers have replies of their own."""

    trial: TrialKey
    caller: str
    server: str
    request: str
    """The key by which the request is matched."""
    number: int
    """How many times the caller has had an answer to this request already."""

    @property
    def file_name(self) -> str:
        return f"{self.trial.prefix}-{_hashed(*self[1:])}.json"


class ReplyStore:
    """It never raises: a reply that cannot be read is paid for again, and one that cannot be kept gives a warning."""

    def __init__(self, folder: Path, megabytes: float) -> None:
        self.is_on = megabytes > 0
        self.send_elsewhere: Callable[[str, str], None] | None = None
        """On another machine than the user's, this is given the name and the content of each new file."""
        self._folder = folder
        self._limit = megabytes * 1_000_000
        self._written = 0
        self._has_warned = False

    def find(self, sample: Sample) -> Reply | None:
        path = self._folder / sample.file_name
        with suppress(MechanicalError):
            reply = files.read_json(path) if self.is_on else None
            if isinstance(reply, dict) and isinstance(reply.get("status"), int):
                with suppress(OSError):
                    os.utime(path)  # The replies that were used last are deleted last.
                return reply  # type: ignore[return-value]
        return None

    def keep(self, sample: Sample, redacted_reply: Reply) -> None:
        name, content = sample.file_name, plain.dumps(redacted_reply)
        self.write(name, content)
        if self.is_on and self.send_elsewhere is not None:
            self.send_elsewhere(name, content)

    def write(self, name: str, content: str) -> None:
        if (size := _on_disk(len(content))) > self._limit:
            return
        try:
            self._create(os.path.join(self._folder, name), plain.to_bytes(content))
        except (MechanicalError, OSError) as error:
            if not self._has_warned:
                self._has_warned = True
                log("warning", "LLM replies are not being kept for later runs", error=str(error))
            return
        self._written += size
        if self._written > self._limit / 10:
            self.trim()

    def trim(self) -> None:
        """Delete the least recently used replies that are over the limit, if any reply has been added."""
        if not self._written:
            return
        self._written, found = 0, []
        for name in self._names():
            with suppress(OSError):  # Another run may be trimming too.
                status = os.stat(path := os.path.join(self._folder, name))
                found.append((status.st_mtime_ns, _on_disk(status.st_size), path))
        room = self._limit
        for _, size, path in sorted(found, reverse=True):
            if (room := room - size) < 0:
                with suppress(OSError):
                    os.unlink(path)

    def files_of(self, trials: Iterable[TrialKey]) -> dict[str, str]:
        """Return the content, by name, of the files that these trials had when this was first called."""
        found = {}
        for name in (name for trial in trials for name in self._names_by_prefix.get(trial.prefix, ())):
            with suppress(MechanicalError):
                found[name] = files.read_text(self._folder / name)
        return found

    def _create(self, path: str, content: bytes) -> None:
        """Every live call pays for this, and `files.write_atomically` makes many more system calls."""
        if not os.path.exists(ignore := os.path.join(self._folder, ".gitignore")):
            files.write_atomically(Path(ignore), _GITIGNORE)
        with suppress(FileNotFoundError):
            os.unlink(path)
        # Another run may have been quicker.
        with suppress(FileExistsError), open(path, "xb", buffering=0) as file:
            file.write(content)

    @cached_property
    def _names_by_prefix(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self._names() if self.is_on else ():
            names[name.partition("-")[0]].append(name)
        return names

    def _names(self) -> list[str]:
        try:
            return [name for name in os.listdir(self._folder) if name.endswith(".json")]
        except OSError:
            return []


def _hashed(*parts: object) -> str:
    return files.digest(plain.to_bytes(plain.dumps(list(parts))))


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES
