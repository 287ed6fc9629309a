"""A run, or two side by side, as one HTML file that needs nothing else."""

from __future__ import annotations

from pixie.reports.html.comparison_page import write_comparison_page
from pixie.reports.html.run_page import open_run_page, write_run_page

__all__ = ["open_run_page", "write_comparison_page", "write_run_page"]
