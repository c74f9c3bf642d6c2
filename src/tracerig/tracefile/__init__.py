"""What a trace is: one SQLite database, the records in it, and its reader and writer."""
