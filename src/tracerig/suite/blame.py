"""Telling a tracer that lost its calls from one that never loaded, and from a slow machine."""

import contextlib
import re
from pathlib import Path

from tracerig.checks import Subject
from tracerig.errors import MissingPrerequisite, TracerigError
from tracerig.formats import read_json
from tracerig.model.evidence import Evidence
from tracerig.model.ledger import Call, Connection, fingerprint, read_ledger
from tracerig.process import OutOfTime, tail
from tracerig.suite import saved
from tracerig.suite.draw import Draw
from tracerig.suite.saved import Problem
from tracerig.tracers import TracerFault

# What a runtime prints when it goes on without a module that it was told to load first.
_LOAD_FAILURE = re.compile(
    rb"""^( Error\ in\ (site|user)customize
          | Error\ processing\ line\ \d+\ of\ .*\.pth
          | ERROR:\ ld\.so:\ object\ .*\ cannot\ be\ (preloaded|loaded\ as\ audit)
          | .*Failed\ to\ auto\ initialize\ OpenTelemetry
          | .*OpenTelemetry\ Javaagent\ failed\ to\ start )""",
    re.M | re.X | re.I,
)
MEND = "Mend `install`, `startup`, `wrap` or `env` in the tracer's file, and run the case again."
_FRAME = re.compile(rb' {4}|\tat | +File "')
_LONGEST_LINE = 2000
_QUOTED_LINES = 24


def is_empty(evidence: Evidence) -> bool:
    sent = evidence.otlp_logs or (evidence.otlp or {}).get("resourceSpans")
    return not (evidence.rows or evidence.actions or sent)


def without_keys(text: str, drawn: Draw) -> str:
    return text.replace(drawn.workload.key, "***").replace(drawn.bystander.key, "***")


def quote(output: bytes, drawn: Draw) -> str:
    """The end of some output. The keys go first, or the cut could leave a part of one."""
    return tail(without_keys(output.decode(errors="replace"), drawn).encode(), _QUOTED_LINES)


def stderr_of(folder: Path, drawn: Draw) -> str:
    """The end of what the tracer's wrapper and the workload printed there."""
    return quote(_stderr(folder), drawn)


def workloads_connections(folder: Path, drawn: Draw) -> list[Connection]:
    """None, if the run did not get as far as a ledger."""
    with contextlib.suppress(TracerigError):
        theirs = fingerprint(drawn.bystander.key)
        return [each for each in read_ledger(folder / saved.LEDGER).connections if each.client != theirs]
    return []


def _workloads_calls(folder: Path, drawn: Draw) -> list[Call]:
    exchanges = [each for one in workloads_connections(folder, drawn) for each in one.exchanges]
    return [call for each in exchanges for call in each.calls]


def stalled_seconds(folder: Path, drawn: Draw, until_ns: int) -> float:
    """How long the provider had by then been silent in a stream, for the workload to leave it."""
    stalled = [call.times for call in _workloads_calls(folder, drawn) if call.stopped == "stall"]
    return max(
        ((until_ns - each.reply_ended) / 1e9 for each in stalled if each and each.reply_ended), default=0
    )


def problem_of(error: Exception, folder: Path, drawn: Draw) -> Problem:
    """What a run that ended in `error` comes to."""
    if isinstance(error, MissingPrerequisite):
        return Problem("skipped", str(error))
    detail = str(error)
    if isinstance(error, OutOfTime):
        calls = _workloads_calls(folder, drawn)
        answered = sum(call.outcome != "incomplete" for call in calls)
        detail = error.explained(
            f"the provider had answered {answered} of the workload's {len(calls)} call(s)"
        )
    elif isinstance(error, TracerFault) and _stderr(folder).strip():
        said = f"The stderr of the tracer and the workload ends:\n{stderr_of(folder, drawn)}"
        detail += f"\n{_load_failure(folder, drawn) or said}"
    return Problem("error", without_keys(detail, drawn), unproven=isinstance(error, OutOfTime | TracerFault))


def never_began(folder: Path, drawn: Draw) -> bool:
    """Whether neither the provider nor the tracer has any sign of the workload."""
    return is_empty(read_json(folder / saved.EVIDENCE, Evidence, "Run the case again.")) and not any(
        each.exchanges for each in workloads_connections(folder, drawn)
    )


def never_loaded(subject: Subject, folder: Path, drawn: Draw) -> str | None:
    """Why the tracer delivered nothing, if the runtime said that it could not load it."""
    return _load_failure(folder, drawn) if is_empty(subject.evidence) else None


def _stderr(folder: Path) -> bytes:
    file = folder / saved.STDERR
    return file.read_bytes() if file.is_file() else b""


def _load_failure(folder: Path, drawn: Draw) -> str | None:
    lines = without_keys(_stderr(folder).decode(errors="replace"), drawn).encode().splitlines()
    for number, line in enumerate(lines):
        if _LOAD_FAILURE.match(line[:_LONGEST_LINE]):
            # A traceback's cause comes after its frames, of which there may be many.
            causes = [each for each in lines[number:] if not _FRAME.match(each)]
            said = [each[:_LONGEST_LINE].decode(errors="replace") for each in causes[:_QUOTED_LINES]]
            return "\n".join(
                ["the tracer never loaded, so it delivered nothing. Its stderr says:", *said, MEND]
            )
    return None
