"""One recording file: reading it, and what a run changes in it."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path, PurePosixPath

from pixie import files
from pixie.errors import FileFormatError
from pixie.llm import reading
from pixie.llm.providers.registry import route_of
from pixie.llm.recordings import layout, shared
from pixie.llm.recordings.calls import PaidReplies, RecordedCalls
from pixie.llm.recordings.matching import Matcher
from pixie.llm.recordings.packing import Packer, Unpacker
from pixie.llm.recordings.unchanged import Calls, keep_unchanged
from pixie.model import codec
from pixie.model.exchanges import Exchange, RecordingChanges
from pixie.model.forecast import Forecast
from pixie.plain import JsonObject

_MEND = "Restore it, or run pixie test --llm record."


@dataclass
class StoredRecording:
    document: JsonObject = field(default_factory=dict)
    calls: Calls = field(default_factory=dict)
    """The whole calls of each owner, which is the app, a judge, or a phase such as setup."""
    parts: list[str] = field(default_factory=list)
    """The names of the shared parts that it refers to."""


@dataclass
class Recording:
    folder: Path
    name: str
    """Its path within `folder`."""
    labels: JsonObject
    """They say whose it is, for its readers and for pruning."""
    mode: str
    matcher: Matcher
    shared_folder: shared.SharedFolder
    paid: PaidReplies | None = None
    _owners: dict[str, RecordedCalls] = field(default_factory=dict)

    @cached_property
    def path(self) -> Path:
        return self.folder / self.name

    def calls_of(self, owner: str) -> RecordedCalls:
        if owner not in self._owners:
            self._owners[owner] = RecordedCalls(
                lambda: self.stored.calls.get(owner, []), self.path, self.mode, self.matcher, owner, self.paid
            )
        return self._owners[owner]

    @cached_property
    def stored(self) -> StoredRecording:
        try:
            return read_recording(self.path, self.shared_folder) if self.path.exists() else StoredRecording()
        except FileFormatError as error:
            if self.mode != "record" or isinstance(error, codec.NewerFormatError):
                raise
            return StoredRecording()  # recording mends a broken file

    def unused_count(self, owner: str) -> int:
        try:
            return len(self.calls_of(owner).unused())
        except FileFormatError:
            return 0

    def forecast(self) -> Forecast | None:
        """Estimate what `auto` would have to call after a miss in replay. Return None if there was no miss."""
        missed = [owner for owner, calls in self._owners.items() if calls.has_missed]
        if not missed:
            return None
        stored = self.stored.calls
        # A request that is sent more often than before is taken to be like the last one.
        again = [
            one for owner in missed for one in self._owners[owner].unused() or stored.get(owner, [])[-1:]
        ]
        if again and not all(owner.startswith("judge:") for owner in missed):
            # The judges and a simulated user will be shown another answer.
            again += [one for owner in stored if owner not in missed for one in self.calls_of(owner).unused()]
        forecast = Forecast()
        for reply in (exchange["reply"] for exchange in again):
            forecast.add_call(0.0 if reply.get("failed") else reply.get("cost"), reply.get("duration_ms"))
        return forecast

    def changes(self, *, prune: bool = False) -> RecordingChanges:
        """Return what to write once its entry has finished without an error. Only `prune` deletes an unused call."""
        if self.mode in ("replay", "live") and not prune:
            return {}
        try:
            stored = self.stored.calls
        except FileFormatError:  # and no call needed it
            return {}
        used = self._owners.values()
        if any(one.lost_a_good_reply() for one in used):
            return {}
        # A live run cannot tell which judges' calls it would have used.
        others = {} if prune and self.mode != "live" else stored
        calls = others | {
            owner: one.played + ([] if prune else one.unused()) for owner, one in self._owners.items()
        }
        calls = {owner: exchanges for owner, exchanges in calls.items() if exchanges}
        if not calls:
            return {self.name: None} if self.path.exists() else {}
        counts = [{owner: len(exchanges) for owner, exchanges in side.items()} for side in (calls, stored)]
        if counts[0] == counts[1] and not any(one.has_new for one in used):
            return {}
        for one in used:
            one.save_replaced()
        if "entry" not in self.labels:  # the entries' own files may quote the new ids of a call in setup()
            return self._files(calls, has_new_answer=True)
        live = {id(call.new) for one in used for call in one.live}
        return self._files(*keep_unchanged(calls, stored, live, self.matcher.key))

    def _files(self, calls: Calls, has_new_answer: bool) -> RecordingChanges:
        earlier = self.stored.document
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        recorded_at = now if has_new_answer else earlier.get("recordedAt", now)
        packer = Packer(self.shared_folder, shared.identity(self.path, recorded_at), self.stored.parts)
        document = {
            "formatVersion": codec.VERSIONS["recording"],
            **self.labels,
            "recordedAt": recorded_at,
            "models": sorted({model for some in calls.values() for one in some if (model := _model_of(one))}),
            "calls": {owner: [packer.packed(owner, one) for one in some] for owner, some in calls.items()},
        }
        folder = PurePosixPath(self.name).parent / shared.FOLDER
        changes: RecordingChanges = {
            f"{folder}/{name}": content for name, content in packer.new_files.items()
        }
        return changes if document == earlier else changes | {self.name: layout.laid_out(document) + "\n"}


def read_recording(path: Path, shared_folder: shared.SharedFolder | None = None) -> StoredRecording:
    document = files.parse_json(text := files.read_text(path), path)
    version = document.get("formatVersion") if isinstance(document, dict) else None
    codec.check_version("recording", version, path)
    identity = shared.identity(path, version and document.get("recordedAt"))
    unpacker = Unpacker(shared_folder or shared.SharedFolder(path.parent), identity, text)

    def whole(owner: str, stored: JsonObject) -> Exchange:
        if version == 1:  # it held every request whole, and none of its options
            return checked_exchange(
                {"request": stored["request"] | {"options": None}, "reply": stored["reply"]}
            )
        return checked_exchange(unpacker.unpacked(owner, stored))

    try:
        if version not in (1, 2):
            raise ValueError("it has no formatVersion")
        calls = {owner: [whole(owner, one) for one in some] for owner, some in document["calls"].items()}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        reason = f": {error}" if type(error) is ValueError else ""
        raise FileFormatError(f"{files.shown(path)}: not a whole recording{reason}", _MEND) from None
    return StoredRecording(document, calls, list(unpacker.parts))


def checked_exchange(exchange: Exchange) -> Exchange:
    request, reply = exchange["request"], exchange["reply"]
    if not isinstance(request["path"], str) or not request["method"] or not isinstance(request["body"], dict):
        raise ValueError("a request lacks its method, its path or its body")
    if not isinstance(reply.get("status"), int) and not reply.get("unread_rest") and "raises" not in reply:
        raise ValueError("a reply has no status")
    if "raises" in reply and not {"type", "message"} <= reply["raises"].keys():
        raise ValueError('"raises" lacks its type or its message')
    if not all("data" in event for event in reply.get("events", ())):
        raise ValueError("an event has no data")
    return exchange


def _model_of(exchange: Exchange) -> str:
    request = exchange["request"]
    route = route_of(request)
    model = route and (
        reading.read_request(route, request).model
        or reading.read_reply(route, exchange["reply"]).answer.model
    )
    return str(model or "")
