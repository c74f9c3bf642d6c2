"""The local LLM provider, whose ledger is the truth that a tracer is judged against."""

from tracerig.provider.launch import Provider, Upstream

__all__ = ["Provider", "Upstream"]
