"""Coverage-guided fuzzing of the parsers that tracerig wrote. docs/fuzzing.md says how to run it."""
