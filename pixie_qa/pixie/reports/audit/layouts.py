"""This module lays an audit out in the terminal, as Markdown and as an HTML page."""

from __future__ import annotations

from pixie.audit.findings import Audit
from pixie.reports import details, markdown, text
from pixie.reports.audit import content
from pixie.reports.console import COLOURS, Console

_IN_TERMINAL, _IN_MARKDOWN, _ON_PAGE = 10, 20, 2000


def print_audit(console: Console, audit: Audit, *, verbose: bool) -> None:
    console.line(f"{console.style('pixie audit', bold=True)} {text.one_line(audit.test_id, 40)}")
    for section in content.sections(audit, None if verbose else _IN_TERMINAL):
        console.heading(section.title, COLOURS[section.status])
        for item in section.items:
            console.line(f"  {item.heading}")
            for label, piece in item.details:
                console.block(f"{label:<10}", piece)
        console.and_more(section.total - len(section.items))
    for table in content.tables(audit):
        console.table(table.header, table.rows)
    console.notes(content.notes(audit))
    console.conclusion(content.conclusion(audit), text.EXIT_STATUSES[audit.exit_code])


def audit_markdown(audit: Audit) -> str:
    blocks = [
        f"## {markdown.EXIT_MARKS[audit.exit_code]} pixie audit: {content.conclusion(audit)}",
        f"Run {markdown.code(audit.test_id)}",
        *map(markdown.table, content.tables(audit)),
        *markdown.note_blocks(content.notes(audit)),
    ]
    for section in content.sections(audit, _IN_MARKDOWN):
        blocks.append(f"### {section.title}")
        blocks += (
            markdown.fenced(f"{one.heading}\n{details.as_lines(one.details)}".rstrip())
            for one in section.items
        )
        blocks += markdown.and_more(section.total - len(section.items))
    return markdown.fitted(blocks)


def audit_page(audit: Audit) -> str:
    from pixie.reports.html.page import render_page

    return render_page(
        "audit",
        {"rows": []},
        [],
        cut_entries=0,
        test_id=audit.test_id,
        exit_code=audit.exit_code,
        conclusion=content.conclusion(audit),
        sections=content.sections(audit, _ON_PAGE),
        tables=content.tables(audit),
        notes=content.notes(audit),
    )
