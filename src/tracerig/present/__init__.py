"""What is made of a trace: an outline, a page, OTLP, and the evidence that the checks judge."""
