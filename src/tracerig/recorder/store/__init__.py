"""The trace file: one SQLite database."""
