"""Writing the report files that a command was asked for."""

from __future__ import annotations

from pathlib import Path

from pixie import files, plain
from pixie.results.stored import StoredRun
from pixie.results.summary import Summary


def write_reports(
    run: StoredRun,
    summary: Summary,
    *,
    junit: Path | None = None,
    markdown: Path | None = None,
    html: Path | None = None,
) -> None:
    if markdown:
        from pixie.reports.markdown import run_markdown

        write_report(markdown, run_markdown(summary))
    if junit:
        from pixie.reports.junit import junit_xml

        write_report(junit, junit_xml(run, summary))
    if html:
        from pixie.reports.html import write_run_page

        write_run_page(run, summary, html)


def write_report(path: Path, content: str) -> None:
    """A file is replaced whole. A pipe or a device, such as /dev/stdout, is written to."""
    is_stream = path.parent.as_posix() in ("/dev", "/dev/fd") or (path.exists() and not path.is_file())
    if not is_stream:
        return files.write_atomically(path, content)
    try:
        with path.open("ab") as stream:  # /dev/stdout may lead to a log that must not be replaced
            stream.write(plain.to_bytes(content))
    except OSError as error:
        raise files.cannot_write(path, error) from None
