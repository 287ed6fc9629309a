"""The connection between a test and a process that works for it: JSON messages, once both ends have proved a key."""

from __future__ import annotations

import hmac
import io
import json
import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum, auto
from importlib import import_module
from weakref import WeakSet

from pixie.errors import MechanicalError
from pixie.files import system_bytes
from pixie.frames import read_frames, write_frame
from pixie.plain import Json
from pixie.scopes.network import OWN
from pixie.scopes.threads import inside

_MAX_MESSAGE_BYTES = 1 << 31
_GREETING_BYTES = 512
_GREETING_SECONDS = 30.0

_open: WeakSet[Channel] = WeakSet()


class RemoteError(MechanicalError):
    """A child process or a server could not take its part in an entry."""


class Verb(StrEnum):
    """What another process can ask of the test. `handlers.py` has the handler for each."""

    ANSWER = auto()
    IS_STUBBED = auto()
    STUB_ANSWER = auto()
    CONVERSATION_ID = auto()
    MESSAGES = auto()
    OWNS_PORT = auto()
    IS_ABANDONED = auto()
    ADD_EVENT = auto()
    SETTLE_EVENT = auto()
    FAIL = auto()
    PRINT = auto()
    FIND_REPLY = auto()
    KEEP_REPLY = auto()
    KEEP_LIVE_REPLY = auto()
    MAY_START_CALL = auto()
    SETTLE_CALL = auto()
    NOTE_SILENT_SERVER = auto()
    REGISTER_PROCESS = auto()
    REGISTER_WORKER = auto()
    BEGIN_REQUEST = auto()
    END_REQUEST = auto()
    AWAIT_END = auto()


class Channel:
    """A socket that carries JSON messages."""

    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self._raw = sock.makefile("rwb", buffering=0)
        self._reader, self._writer = io.BufferedReader(self._raw), io.BufferedWriter(self._raw)
        _open.add(self)

    def send(self, message: Json) -> None:
        if self._raw.closed:
            raise ConnectionError("the connection was closed")
        write_frame(self._writer, json.dumps(message).encode())

    def receive(self, limit: int = _MAX_MESSAGE_BYTES) -> Json:
        for data in read_frames(self._reader, limit):
            return json.loads(data)
        raise ConnectionError("the connection was closed")

    def close(self) -> None:
        # The buffers are left alone: after a fork, their locks may be held by a thread that no longer exists.
        self._raw.close()
        self.socket.close()

    __del__ = close

    def is_usable(self) -> bool:
        """Tell whether an idle channel is still open at its other end."""
        try:
            self.socket.setblocking(False)
            self.socket.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            self.socket.setblocking(True)
            return True
        except OSError:
            pass
        return False


def close_inherited() -> None:
    """Close a forked process's copies of the channels, which would keep them open after the parent has ended."""
    for channel in list(_open):
        with suppress(OSError):
            channel.close()


def shared_token() -> str:
    """Return the secret that a test shares with servers that it did not start, or an empty string."""
    return os.environ.get("PIXIE_REMOTE_TOKEN", "").strip()


def sign(key: str, text: str) -> str:
    return hmac.new(system_bytes(key), text.encode("utf-8", "replace"), "sha256").hexdigest()


def signer(keys: Iterable[str], text: str, signatures: Iterable[object]) -> str | None:
    """Return the key that made one of the signatures of `text`, if any did."""
    given = [str(signature).encode("utf-8", "replace") for signature in signatures]
    for key in filter(None, keys):
        if any(hmac.compare_digest(sign(key, text).encode(), signature) for signature in given):
            return key
    return None


def connect(host: str, port: int, key: str) -> Channel:
    """Open a channel to the test. Each end signs both ends' challenges, so the key is never sent."""
    with inside(None, OWN), _greeting(socket.create_connection((host, port), _GREETING_SECONDS)) as channel:
        channel.send(ours := os.urandom(16).hex())
        challenges = f"{ours} {channel.receive(_GREETING_BYTES)}"
        channel.send(sign(key, f"client {challenges}"))
        if not signer([key], f"test {challenges}", [channel.receive(_GREETING_BYTES)]):
            raise ConnectionError("what listens there is not the test")
        return channel


def accept(sock: socket.socket, keys: Iterable[str]) -> Channel:
    """Answer `connect`, and raise ConnectionError unless the other end holds one of the keys."""
    with _greeting(sock) as channel:
        challenges = f"{channel.receive(_GREETING_BYTES)} {(ours := os.urandom(16).hex())}"
        channel.send(ours)
        if not (key := signer(keys, f"client {challenges}", [channel.receive(_GREETING_BYTES)])):
            raise ConnectionError("the caller does not hold the key")
        channel.send(sign(key, f"test {challenges}"))
        return channel


@contextmanager
def _greeting(sock: socket.socket) -> Iterator[Channel]:
    """Put a time limit on the exchange of proofs, and close the channel if that fails."""
    channel = Channel(sock)
    try:
        sock.settimeout(_GREETING_SECONDS)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield channel
    except BaseException:
        channel.close()
        raise
    sock.settimeout(None)


def pack_error(error: MechanicalError) -> dict[str, str]:
    return {"type": type(error).__name__, "module": type(error).__module__, **vars(error)}


def unpack_error(packed: dict[str, str]) -> MechanicalError:
    """Rebuild an error. One of pixie's gets its own class back, and any other gets a new class of the same name."""
    kind = None
    if packed["module"].startswith("pixie."):
        with suppress(ImportError):
            kind = getattr(import_module(packed["module"]), packed["type"], None)
    if not (isinstance(kind, type) and issubclass(kind, MechanicalError)):
        kind = type(packed["type"], (MechanicalError,), {})
    error: MechanicalError = MechanicalError.__new__(kind)
    notes = {key: packed.get(key, "") for key in ("fix", "detail", "cause")}
    MechanicalError.__init__(error, packed["message"], **notes)
    return error
