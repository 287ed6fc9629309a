"""Finds the images, PDFs and other files that plain JSON values hold, as data URIs or as bare base64."""

from __future__ import annotations

import base64
import binascii
import hashlib
import re
import string
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from pixie.plain import Json

PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""Every browser shows these, and every judge takes them."""
PDF = "application/pdf"
UNKNOWN = "application/octet-stream"
# Each type has its usual extension, and a pattern for its first bytes.
_TYPES = {
    "image/png": ("png", rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": ("jpg", rb"\xff\xd8\xff[\xc0-\xfe]"),
    "image/gif": ("gif", rb"GIF8[79]a"),
    "image/webp": ("webp", rb"RIFF....WEBP"),
    PDF: ("pdf", rb"%PDF-\d"),
    "image/bmp": ("bmp", rb"BM....\0\0\0\0"),
    "image/tiff": ("tiff", rb"II\*\0|MM\0\*"),
    "image/heic": ("heic", rb"....ftyp(?:hei[cx]|mif1)"),
    "image/avif": ("avif", rb"....ftypavif"),
    "audio/wav": ("wav", rb"RIFF....WAVE"),
    "audio/mpeg": ("mp3", rb"ID3[\2-\4]\0"),
    "audio/ogg": ("ogg", rb"OggS\0"),
    "audio/flac": ("flac", rb"fLaC[\0\x80]"),
    "audio/mp4": ("m4a", rb"....ftypM4A"),
    "video/mp4": ("mp4", rb"....ftyp"),
    "video/webm": ("webm", rb"\x1aE\xdf\xa3"),
    "application/zip": ("zip", rb"PK\3\4"),
}
_SIGNATURES = b"(?s)" + b"|".join(b"(%s)" % signature for _, signature in _TYPES.values())
_SHORTEST_BARE = 42  # The smallest GIF takes about this many characters.
# Some encoders break their lines after 76 characters, and some use the alphabet for URLs.
_ENCODED = (
    r"(?a)(data:([\w.+-]{1,60}/[\w.+-]{1,100})?(?:;[\w.+=%-]{1,200}){0,5};base64,|(?<![\w+/-])(?=[\w+/-]{42}))"
    r"((?:[\w+/-]{76}\r?\n)*+[\w+/-]*+={0,2})"
)
HINT = rf";base64,|%PDF-|[A-Za-z0-9+/_-]{{{_SHORTEST_BARE}}}"
"""Text that does not match this holds no file."""
_ALPHABET = (string.ascii_letters + string.digits + "+/-_").encode()
_AS_RUNS = bytes(ord("a" if byte in _ALPHABET else " ") for byte in range(256))
_RUN = b"a" * _SHORTEST_BARE


@dataclass(frozen=True)
class Media:
    """The content of a file, with its MIME type."""

    content: bytes
    type: str

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:16]

    @cached_property
    def base64(self) -> str:
        return base64.b64encode(self.content).decode()

    @property
    def data_uri(self) -> str:
        return f"data:{self.type};base64,{self.base64}"

    @property
    def extension(self) -> str:
        return _TYPES[self.type][0] if self.type in _TYPES else "bin"

    @property
    def label(self) -> str:
        """Name it in a few characters. The hash tells two files of one size apart."""
        return f"[{self.type}, {size_text(len(self.content))}, {self.digest[:8]}]"

    @cached_property
    def text(self) -> str | None:
        """The text of a UTF-8 text file, as Python would read it. It is None for any other file."""
        if self.type in _TYPES or b"\0" in self.content:
            return None
        try:
            return self.content.decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError:
            return None


class NamedFile(str):
    """A file that a dataset names. As a string, it is the text of a text file, or else the file's data URI."""

    any_exist: ClassVar[bool] = False
    """Until this is set, no value has to be searched for one."""
    name: str
    media: Media

    def __new__(cls, name: str, content: bytes, media_type: str) -> NamedFile:
        media = Media(content, media_type)
        file = super().__new__(cls, media.data_uri if media.text is None else media.text)
        # A new Media, because the first has cached a second copy of the string.
        file.name, file.media, NamedFile.any_exist = name, Media(content, media_type), True
        return file

    @property
    def copy_name(self) -> str:
        """The end of the path of the copy that an app gets."""
        return f"{self.media.digest}/{PureWindowsPath(self.name).name}"

    def __reduce__(self) -> tuple[type[NamedFile], tuple[str, bytes, str]]:
        return NamedFile, (self.name, self.media.content, self.media.type)


def size_text(size: int) -> str:
    if size < 1000:
        return f"{size} B"
    return f"{size / 1000:.0f} kB" if size < 999_500 else f"{size / 1e6:.1f} MB"


def type_of(content: bytes) -> str | None:
    """Tell a file's type from its first bytes, since names and data URIs often give a wrong one."""
    found = re.match(_SIGNATURES, content[:16])
    return list(_TYPES)[(found.lastindex or 0) - 1] if found else None


def type_named(suffix: str) -> str:
    """Tell a type from a name's ending. `mimetypes` differs between machines, which would break a replay."""
    return next((kind for kind, (ending, _) in _TYPES.items() if suffix.lower() == f".{ending}"), UNKNOWN)


def is_one_file(text: str) -> bool:
    """Tell whether the text is nothing but the base64 or the data URI of a file of a known type."""
    found = len(text) >= _SHORTEST_BARE and _pattern().fullmatch(text)
    return bool(found and _type_of_encoded(found[3]))


def _type_of_encoded(payload: str) -> str | None:
    start = payload[:24]
    return type_of(base64.urlsafe_b64decode(start)) if len(start) == 24 and "=" not in start else None


@cache
def _pattern() -> re.Pattern[str]:
    return re.compile(_ENCODED)


def may_be_in(text: bytes) -> bool:
    """Check text or JSON quickly. False means that it holds no file."""
    if b";base64," in text or b"%PDF-" in text:
        return True
    # This is many times quicker than a regular expression.
    runs, end = text.translate(_AS_RUNS), 0
    while end >= 0 and (start := runs.find(_RUN, end)) >= 0:
        # After a backslash, the run may start with the rest of an escape such as \n or \u001b.
        for at in (start, start + 1, start + 5) if text[start - 1 : start] == b"\\" else (start,):
            if _type_of_encoded(text[at : at + 24].decode()):
                return True
        end = runs.find(b" ", start)
    return False


def replaced(text: str, replacement: Callable[[Media, str, str], str]) -> str:
    """Replace each file in a text.

    `replacement` is given the file, its `data:…,` prefix if it has one, and the characters that follow that.
    """
    if len(text) < 20 or not may_be_in(encoded := text.encode("utf-8", "replace")):
        return text
    if text.startswith("%PDF-") and "%%EOF" in text[-32:]:  # Bytes that are valid UTF-8 are captured as text.
        return replacement(Media(encoded, PDF), "", text)

    def replace(found: re.Match[str]) -> str:
        prefix, declared, payload = found.groups()
        known = _type_of_encoded(payload)
        if not payload or not (prefix or known):
            return found[0]
        try:
            content = base64.urlsafe_b64decode(payload + "==")
        except binascii.Error:
            return found[0]
        return replacement(Media(content, known or (declared or UNKNOWN).lower()), prefix, payload)

    return _pattern().sub(replace, text)


def map_strings(value: Json, change: Callable[[str], Json]) -> Json:
    """Return a copy of a value with each string changed. Keys stay as they are."""
    if isinstance(value, str):
        return change(value)
    if type(value) is dict:
        return {key: map_strings(item, change) for key, item in value.items()}
    return [map_strings(item, change) for item in value] if type(value) in (list, tuple) else value


def map_media(value: Json, change: Callable[[Media], str]) -> Json:
    return map_strings(value, lambda text: replaced(text, lambda media, *_: change(media)))


def labelled(value: Json) -> Json:
    """Return a value with a short label in place of each file."""
    return map_media(value, lambda media: media.label)


def without_base64(text: str) -> str:
    """Take each file's base64 out of a text that is to be searched, since it spells short words by chance."""
    return replaced(text, lambda _, prefix, written: written if written.startswith("%") else f"{prefix}\0")


def comparable(value: Json) -> Json:
    """Write each file in one way, so that its bytes, its base64 and its data URI are equal."""
    return map_media(value, lambda media: media.base64)


def same(left: Json, right: Json) -> bool:
    """Tell whether two values hold files, and differ at most in how those are written."""
    if isinstance(left, NamedFile) and isinstance(right, str) and right.endswith(left.copy_name):
        return True
    return bool(found_in(left)) and bool(comparable(left) == comparable(right))


def found_in(value: Json) -> list[Media]:
    found: list[Media] = []

    def note(media: Media) -> str:
        found.append(media)
        return ""

    map_media(value, note)
    return found


def named_files_in(value: Json) -> list[NamedFile]:
    if isinstance(value, NamedFile):
        return [value]
    if not NamedFile.any_exist or not isinstance(value, dict | list | tuple):
        return []
    items = value.values() if isinstance(value, dict) else value
    return [file for item in items for file in named_files_in(item)]
