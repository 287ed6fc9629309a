"""Reads the files that users write, and writes pixie's own whole or not at all."""

from __future__ import annotations

import codecs
import errno
import hashlib
import io
import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from pixie import plain
from pixie.errors import FileFormatError, StorageError

MAX_DOCUMENT_BYTES = 1 << 30
MAX_LINE_CHARACTERS = 250_000_000
_MAX_STORED_DEPTH = 3 * plain.MAX_DEPTH  # This leaves room for what a format puts around a value.
_REPLACE_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.6, 1.0) if os.name == "nt" else ()
drafts: set[Path] = set()
"""The temporary files being written now, which an interrupted command removes."""


def shown(path: Path | str) -> str:
    """Return a path as the user would type it from the current folder."""
    path = Path(path)
    with suppress(ValueError, OSError):  # The app may have deleted the current folder.
        path = path.relative_to(Path.cwd())
    return path.as_posix()


def encoding_of(start: bytes) -> str:
    """Return the codec for a file that starts with these bytes. It drops the byte-order mark."""
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def open_text(path: Path, errors: str = "strict") -> io.TextIOWrapper:
    """Open a file, or a pipe, that is UTF-8 or has the mark of UTF-16."""
    stream = path.open("rb")
    return io.TextIOWrapper(stream, encoding_of(stream.peek(2)), errors)


def not_text(path: Path | str, byte: int) -> FileFormatError:
    return FileFormatError(
        f"{shown(path)}: not UTF-8 text (it has the byte 0x{byte:02x})",
        "Save the file with the UTF-8 encoding.",
    )


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Turn the ways in which opening and decoding a file fail into errors that name it."""
    try:
        yield
    except (UnicodeDecodeError, OSError) as error:
        raise _cannot_read(path, error) from None


def _cannot_read(path: Path | str, error: UnicodeDecodeError | OSError) -> FileFormatError:
    if isinstance(error, UnicodeDecodeError):
        return not_text(path, error.object[error.start])
    return FileFormatError(f"{shown(path)}: {error.strerror or error}", "Check the path.")


def read_bytes(path: Path | str) -> bytes:
    try:  # For thousands of small files, `reading` around each would take a third of the time.
        with open(path, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size <= MAX_DOCUMENT_BYTES:
                return file.readall()
    except OSError as error:
        raise _cannot_read(path, error) from None
    raise FileFormatError(
        f"{shown(path)}: larger than 1 GiB", "Use a JSONL file, which is read a line at a time."
    )


def text_of(data: bytes, path: Path | str) -> str:
    """Decode a UTF-8 or UTF-16 file without its byte-order mark. Line endings are left as they are."""
    try:
        return data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        raise _cannot_read(path, error) from None


def read_text(path: Path | str) -> str:
    return text_of(read_bytes(path), path)


def system_bytes(text: str) -> bytes:
    """Encode a variable for the operating system. What the locale cannot hold is given as UTF-8."""
    try:  # `os.environ` relies on this raising TypeError for bytes.
        return str.encode(text, sys.getfilesystemencoding(), sys.getfilesystemencodeerrors())
    except UnicodeEncodeError:
        return text.encode("utf-8", "surrogateescape")


def nested_too_deep(place: str) -> FileFormatError:
    return FileFormatError(f"{place}: nested more than {plain.MAX_DEPTH} levels deep", "Flatten the value.")


def parse_json(text: str, path: Path | str, line: int | None = None) -> plain.Json:
    """Parse a whole file's text, or the text of its given line."""
    try:
        value = plain.loads(text)
        brackets = text.count("[") + text.count("{")
        if brackets > _MAX_STORED_DEPTH and plain.too_deep(value, _MAX_STORED_DEPTH):
            raise RecursionError  # Whatever walks the value would raise this later.
        return value
    except (ValueError, RecursionError) as error:
        if "\0" in text[:4]:  # This is how UTF-16 without its mark reads.
            raise not_text(path, 0) from None
        place = shown(path) if line is None else f"{shown(path)}, line {line}"
        if isinstance(error, RecursionError):
            raise nested_too_deep(place) from None
        if isinstance(error, json.JSONDecodeError):
            raise FileFormatError(
                f"{shown(path)}, line {line or error.lineno}, column {error.colno}: not valid JSON "
                f"({error.msg.removesuffix(' at')})",
                "Correct the JSON there. It allows no comments, single quotes or trailing commas.",
            ) from None
        raise FileFormatError(f"{place}: {error}", "Write it as a string or as null.") from None


def read_json(path: Path | str) -> plain.Json:
    return parse_json(read_text(path), path)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield every line with its number."""
    with reading(path), open_text(path) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise FileFormatError(
                    f"{shown(path)}, line {number}: longer than {MAX_LINE_CHARACTERS:,} characters",
                    "Put each row on a line of its own, and keep large values in files.",
                )
            yield number, line


def read_jsonl(path: Path) -> Iterator[tuple[int, plain.Json]]:
    """Yield the number and the value of each line that is not blank."""
    for number, line in read_lines(path):
        if not line.isspace():
            yield number, parse_json(line.rstrip("\n"), path, number)


def cannot_write(path: Path | str, reason: object) -> StorageError:
    return StorageError(
        f"cannot write {shown(path)}: {getattr(reason, 'strerror', None) or reason}",
        "Free some disk space or check the folder's permissions. Files already written are intact.",
    )


def is_stream(path: Path) -> bool:
    """Tell whether the path is a pipe or a device, such as /dev/stdout, which may itself lead to a log file."""
    return path.parent.as_posix() in ("/dev", "/dev/fd") or (
        os.path.exists(path) and not os.path.isfile(path)
    )


@contextmanager
def ignoring_closed_pipe() -> Iterator[None]:
    """A reader that has gone, as after `| head`, must not end the run or change its exit code."""
    try:
        yield
    except OSError as error:
        if not isinstance(error, BrokenPipeError) and (os.name, error.errno) != ("nt", errno.EINVAL):
            raise


def append(path: Path, content: str) -> None:
    try:
        with path.open("ab") as stream:
            stream.write(plain.to_bytes(content))
    except OSError as error:
        raise cannot_write(path, error) from None


def write_output(path: Path, content: str) -> None:
    """Write to a path that the user named. A file is replaced whole, and a pipe or a device is written to."""
    (append if is_stream(path) else write_atomically)(path, content)


def write_atomically(path: Path, content: str | bytes | Iterator[bytes]) -> None:
    """Replace a file so that a reader, a crash or a full disk sees the old content or the new."""
    target = path.resolve()  # A symbolic link is followed, not replaced.
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
    drafts.add(draft)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            draft.write_bytes(plain.to_bytes(content) if isinstance(content, str) else content)
        else:
            with draft.open("wb") as stream:
                stream.writelines(content)
        with suppress(FileNotFoundError):
            draft.chmod(target.stat().st_mode)
        _replace(draft, target)
    except BaseException as error:
        with suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError):
            raise cannot_write(path, error) from None
        raise
    finally:
        drafts.discard(draft)


def _replace(draft: Path, target: Path) -> None:
    """Windows refuses to replace a file that is open, as it is for a moment when another command reads it."""
    for seconds in _REPLACE_PAUSES:
        with suppress(PermissionError):
            return os.replace(draft, target)
        time.sleep(seconds)
    return os.replace(draft, target)


def digest(data: bytes) -> str:
    """Return a short hash, to tell whether content has changed since it was stored."""
    return hashlib.sha256(data).hexdigest()[:16]
