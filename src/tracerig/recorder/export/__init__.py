"""A trace in other forms: OTLP, the evidence that the checks judge, and an outline."""
