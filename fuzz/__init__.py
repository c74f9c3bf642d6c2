"""Coverage-guided fuzzing of tracerig's own parsers. docs/internals/fuzzing.md says how to run it."""
