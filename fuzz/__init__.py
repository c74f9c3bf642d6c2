"""Coverage-guided fuzzing of the parsers that tracerig wrote. docs/internals/fuzzing.md says how to run it."""
