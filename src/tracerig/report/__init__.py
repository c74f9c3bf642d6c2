"""Results for people and for CI: the terminal, JSON, JUnit, HTML and Markdown."""

from tracerig.report.files import merge, missing, now, read_results, summarise, write_reports

__all__ = ["merge", "missing", "now", "read_results", "summarise", "write_reports"]
