"""A trace in other formats: OTLP, the evidence that the checks judge, and a page."""
