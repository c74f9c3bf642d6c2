"""Prove, byte for byte, that a tracer sees what an agent said to its model."""

__version__ = "0.1.0"
