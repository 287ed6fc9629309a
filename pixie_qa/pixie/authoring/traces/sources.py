"""Reads what `dataset add --trace` names: traces and files of spans, alone or in a folder."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from pixie import files
from pixie.errors import MechanicalError, UsageError
from pixie.tracing.files import SHARED_FILE, Trace, joined, read_trace
from pixie.tracing.spans.otlp import holds_spans


class TraceFiles:
    """Sorts the files by kind, and joins those of each conversation. `on_error` is given each unreadable one."""

    def __init__(self, source: Path, on_error: Callable[[MechanicalError], None]) -> None:
        self.span_files: list[Path] = []
        self.runnables: dict[str, None] = {}
        """The runnables that the traces were made with."""
        self._on_error = on_error
        self._piped: Trace | None = None
        self._runs: dict[Path | str, list[tuple[str, Path]]] = defaultdict(list)
        self._shared = (source if source.is_dir() else source.parent) / SHARED_FILE
        for path in _listed(source):
            try:
                self._sort(path, is_named=path == source)
            except MechanicalError as error:
                on_error(error)
        self.has_any = bool(self._runs or self._piped or self.span_files)

    def shared(self, runnable: str) -> Trace | None:
        """Return the events of import, setup and teardown, if `pixie trace` wrote them once for the whole folder."""
        trace = read_trace(self._shared) if self._runs and self._shared.is_file() else None
        return trace if trace and trace.runnable == runnable else None

    def traces(self) -> Iterator[Trace]:
        if self._piped:
            yield self._piped
        for parts in self._runs.values():
            try:
                yield joined([read_trace(path) for _, path in sorted(parts)])
            except MechanicalError as error:
                self._on_error(error)

    def _sort(self, path: Path, *, is_named: bool) -> None:
        if path.exists() and not path.is_file():  # A pipe can be read only once.
            self._piped = read_trace(path)
            self.runnables |= {self._piped.runnable: None} if self._piped.runnable else {}
        elif holds_spans(path):
            self.span_files.append(path)
        elif is_named or path.suffix.lower() != ".json":
            head = read_trace(path, first_line_only=True)
            self._runs[head.conversation or path].append((head.started_at, path))
            self.runnables |= {head.runnable: None} if head.runnable else {}


def _listed(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source]
    paths = [
        path
        for path in sorted(source.iterdir())
        if path.suffix.lower() in (".jsonl", ".ndjson", ".json")
        and not path.name.startswith(".")
        and path.name != SHARED_FILE
    ]
    if not any(path.suffix.lower() != ".json" or holds_spans(path) for path in paths):
        raise UsageError(f"{files.shown(source)} holds no .jsonl trace", "Record one with `pixie trace`.")
    return paths
