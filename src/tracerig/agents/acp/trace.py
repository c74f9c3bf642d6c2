"""Looking over the trace that a run leaves."""

import itertools
from pathlib import Path

import msgspec

from tracerig.agents.acp.identity import KEY_LENGTH, Identity
from tracerig.agents.acp.result import Ended
from tracerig.errors import InputError
from tracerig.recorder import Trace, open_trace
from tracerig.recorder.bodies import decoded
from tracerig.tracefile.layout import SIDECARS


def check_trace(path: Path, identity: Identity | None) -> None:
    """Raise `Ended` unless the trace is whole. One that holds the private key is removed."""
    try:
        with open_trace(path) as trace:
            finished, leaked = trace.state == "finished", identity and _holds_key(trace, identity)
    except InputError as error:
        raise Ended("failed", "trace_failed", error.cause, error.next_step) from None
    if leaked:
        for suffix in ("", *SIDECARS):
            Path(f"{path.resolve()}{suffix}").unlink(missing_ok=True)
        raise Ended(
            "failed",
            "key_in_trace",
            f"the agent's private key travelled in a form that is not masked, so {path} has been removed.",
            "Its model's provider may have seen the key: replace it.",
        )
    if not finished:
        raise Ended("failed", "trace_failed", f"{path} ends early.", f"See `tracerig show {path}`.")


def _holds_key(trace: Trace, identity: Identity) -> bool:
    """In rows, the tracer masks the key only where it travels in one piece and in the clear."""
    tails: dict[tuple[int, str], bytes] = {}
    for row in trace.rows():
        text = tails.get((row.stream, row.direction), b"") + row.data
        if identity.pattern.search(text):
            return True
        tails[row.stream, row.direction] = text[-KEY_LENGTH:]
    # The rows may still give it away, with compression undone and deltas joined. The actions mask that.
    records = itertools.chain(trace.actions(), *(decoded(trace, stream) for stream in trace.streams))
    return any(identity.pattern.search(msgspec.json.encode(record)) for record in records)
