"""This module defines `pixie view`."""

from pixie import files
from pixie.analysis.baseline_file import saved_baseline
from pixie.analysis.summary import Summary
from pixie.cli import options
from pixie.project import load_project
from pixie.reports import text
from pixie.store.reader import find_run


def command(run: options.Run = "latest") -> None:
    """Open a run's HTML report in the browser."""
    from pixie.reports.html.run_page import open_run_page

    stored = find_run(load_project().results_dir, run)
    stored.keep_entries()
    print(text.safe(files.shown(open_run_page(stored, Summary.of(stored, saved_baseline(stored))))))
