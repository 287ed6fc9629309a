"""Decompressing a body, which may lack its end."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from typing import Any

from pixie.llm.http import DamagedBodyError


def decompress(
    encodings: str, client_error: Callable[[str], Exception], chunks: list[bytes], is_whole: bool
) -> bytes:
    """Undo a Content-Encoding. As in the clients, one that is unknown or whose library is missing is left as it is."""
    body = b"".join(chunks)
    for encoding in reversed(encodings.lower().split(",")):
        try:
            body = _undo(encoding.strip(), body, is_whole)
        except Exception as error:  # Each library has an error class of its own.
            raise DamagedBodyError from client_error(str(error))
    return body


def _undo(encoding: str, body: bytes, is_whole: bool) -> bytes:
    if not body:
        return body
    if encoding in ("gzip", "x-gzip"):
        return _frames(partial(zlib.decompressobj, 16 + zlib.MAX_WBITS), body)[0]
    if encoding == "deflate":
        with suppress(zlib.error):
            return zlib.decompressobj().decompress(body)
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(body)  # Some servers leave out zlib's header.
    if encoding == "br" and (brotli := _first_installed("brotli", "brotlicffi")):
        unpacker = brotli.Decompressor()
        parts = [unpacker.process(body)]
        while parts[-1] and not unpacker.is_finished():  # It holds back the output of an unfinished stream.
            parts.append(unpacker.process(b""))
        return b"".join(parts)
    if encoding == "zstd" and (zstd := _first_installed("compression.zstd", "backports.zstd", "zstandard")):
        is_zstandard = zstd.__name__ == "zstandard"
        new = zstd.ZstdDecompressor().decompressobj if is_zstandard else zstd.ZstdDecompressor
        content, has_ended = _frames(new, body)
        if is_whole and not has_ended:  # The clients forgive this in the other encodings.
            raise ValueError("Zstandard data is incomplete")
        return content
    return body


def _frames(new_unpacker: Callable[[], Any], body: bytes) -> tuple[bytes, bool]:
    """Return the content of one frame after another, and whether the last one has its end."""
    unpacker = new_unpacker()
    parts = [unpacker.decompress(body)]
    with suppress(zlib.error):  # The clients ignore bytes that trail a gzip body.
        while unpacker.eof and (rest := unpacker.unused_data):
            unpacker = new_unpacker()
            parts.append(unpacker.decompress(rest))
    return b"".join(parts), unpacker.eof


@cache
def _first_installed(*names: str) -> Any:
    for name in names:
        with suppress(ImportError):
            return import_module(name)
    return None
