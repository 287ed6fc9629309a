"""This module writes lines to a terminal or a log. A terminal also gets one line of live status below them."""

from __future__ import annotations

import os
import re
import shutil
import threading
from typing import Any, TextIO

import typer

from pixie import files
from pixie.model.results import Status
from pixie.reports.text import MARKS, cells, cut, safe

COLOURS: dict[Status, str] = {
    "passed": "green",
    "failed": "red",
    "pending": "cyan",
    "app_error": "magenta",
    "mechanical_error": "yellow",
}
_NARROWEST = 24  # room for a run's id
_CLEAR_LINE = "\r\x1b[K"


class Console:
    """A console takes text that has been through `text.safe`. Nothing in it is read as markup."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.is_live = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._has_colour = not os.environ.get("NO_COLOR") and (
            self.is_live or bool(os.environ.get("FORCE_COLOR"))
        )
        self._lock = threading.Lock()
        self._has_status = False

    @property
    def width(self) -> int:
        return shutil.get_terminal_size().columns if self.is_live else 120

    def style(self, text: str, colour: str | None = None, **effects: Any) -> str:
        return typer.style(text, fg=colour, **effects) if self._has_colour else text

    def dim(self, text: str) -> str:
        return self.style(text, dim=True)

    def mark(self, status: Status | None) -> str:
        return self.style(MARKS[status], COLOURS[status]) if status else self.dim("·")

    def line(self, text: str = "") -> None:
        self._write(text + "\n", is_status=False)

    def block(self, label: str, text: str, indent: int = 4) -> None:
        """Print a label with text beside it, whose later lines stay in their column."""
        margin = "\n" + " " * (indent + len(label))
        self.line(" " * indent + self.dim(label) + text.replace("\n", margin))

    def paragraph(self, label: str, text: str, indent: int = 4) -> None:
        """Print a block of unstyled text. On a terminal its long lines are folded; in a log they stay whole for grep."""
        if self.is_live:
            room = max(20, min(self.width, 140) - indent - len(label))
            text = "\n".join(part for line in text.split("\n") for part in _folded(line, room))
        self.block(label, text, indent)

    def heading(self, title: str, colour: str) -> None:
        rule = "─" * max(3, min(self.width, 80) - len(title) - 4)
        self.line("\n" + self.style(f"── {title} {rule}", colour, bold=True))

    def and_more(self, count: int) -> None:
        if count:
            self.line(self.dim(f"  … and {count:,} more, which -v lists"))

    def conclusion(self, sentence: str, status: Status) -> None:
        self.line("\n" + self.style(sentence, COLOURS[status], bold=True))

    def notes(self, remarks: list[str]) -> None:
        """Print remarks about a run. Unlike the other methods, this one makes users' text safe itself."""
        if remarks:
            self.line()
        for remark in remarks:
            self.block("note: ", safe(remark), indent=0)

    def table(self, header: list[str] | None, rows: list[list[str]], indent: int = 0) -> None:
        """Print unstyled cells in columns. On a narrow terminal the widest columns are cut, but never the last."""
        table = [header, *rows] if header else rows
        widths = [max(map(cells, column)) for column in zip(*table, strict=True)]
        excess = indent + sum(widths) + 2 * (len(widths) - 1) - self.width if self.is_live else 0
        for _ in range(excess):
            if (widest := max(widths[:-1], default=0)) > _NARROWEST:
                widths[widths.index(widest)] -= 1
        lines = [" " * indent + "  ".join(map(_padded, row, widths)).rstrip() for row in table]
        if header:
            lines[0] = "\n" + self.style(lines[0], bold=True)
        self.line("\n".join(lines))

    def status(self, text: str) -> None:
        if self.is_live:
            self._write(text, is_status=True)

    def _write(self, text: str, *, is_status: bool) -> None:
        with self._lock, files.ignoring_closed_pipe():
            self._stream.write(_CLEAR_LINE + text if self._has_status else text)
            self._has_status = is_status
            self._stream.flush()


def _padded(cell: str, width: int) -> str:
    cell = cut(cell, width)
    return cell + " " * (width - cells(cell))


def _folded(line: str, room: int) -> list[str]:
    if cells(line) <= room:
        return [line]
    from rich.cells import chop_cells

    lines = [""]
    for word in re.findall(r" *[^ ]+", line):
        if cells(lines[-1] + word) <= room:
            lines[-1] += word
        elif cells(word) <= room:
            lines.append(word.lstrip(" "))
        else:  # a script without spaces, or a long address
            lines[-1:] = chop_cells(lines[-1] + word, room)
    return lines
