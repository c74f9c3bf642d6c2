"""The local LLM provider, whose ledger is the truth that a tracer is judged against."""

from tracerig.provider.launch import Provider
from tracerig.provider.settings import Upstream

__all__ = ["Provider", "Upstream"]
