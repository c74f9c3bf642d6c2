"""Prove, byte for byte, that a tracer sees what an agent said to its model."""

__version__ = "0.1.0"
__all__ = ["Provider", "check", "open_trace", "record", "replay"]

# Every command imports this module, so a name is imported only when asked for. __init__.pyi has the types.
_HOMES = {
    "Provider": "tracerig.provider",
    "check": "tracerig.api.checking",
    "open_trace": "tracerig.tracefile.reader",
    "record": "tracerig.api.recording",
    "replay": "tracerig.api.replaying",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'tracerig' has no attribute {name!r}")
    return getattr(__import__(_HOMES[name], fromlist=[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
