"""The built-in tracer."""
