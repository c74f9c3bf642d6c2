"""Holding a tracer's spans against its own actions and against the ledger."""
