"""`bytes`: each connection's rows join up to exactly the ledger's plaintext."""

from tracerig.checks.failure import Contrast, Failure, Findings, common_prefix, count
from tracerig.checks.streams import Run, Target
from tracerig.checks.trial import Trial
from tracerig.model.evidence import Evidence

_SOCKET = "socket-syscall"


def check(trial: Trial, findings: Findings) -> str:
    streams, evidence = trial.streams, trial.evidence
    if streams.stray:
        raise _stray(trial, streams.stray[0])
    if streams.missing:
        raise _missing(trial, streams.missing)
    for run, target in streams.matched:
        _check_source(trial, run, target)
    for index, row in enumerate(evidence.rows):
        if not row.complete:
            raise Failure(f"the tracer marks row {index}, of stream {row.stream}, as incomplete")
    if evidence.health != "clean":
        raise Failure(f"the rows match, but {_health(evidence)}")
    matched = [run for run, target in streams.matched if not target.preamble]
    sent, received = (sum(len(run.content[side]) for run in matched) for side in (0, 1))
    sources = sorted({f"{row.source} ({row.library})" for row in evidence.rows})
    return (
        f"{sent:,} bytes out and {received:,} in equal the ledger's, on {count(len(matched), 'connection')}, "
        f"in {count(len(evidence.rows), 'row')} from {' and '.join(sources)}"
    )


def _health(evidence: Evidence) -> str:
    return f"the trace calls itself degraded: {'; '.join(evidence.diagnostics[:3]) or 'it gives no reason'}"


def _missing(trial: Trial, missing: list[Target]) -> Failure:
    connection = missing[0].connection
    first = connection.exchanges[0]
    kind = f"{connection.protocol} {'over TLS' if connection.tls else 'in the clear'}"
    tunnelled = any(
        target.preamble and target.connection is connection for _, target in trial.streams.matched
    )
    detail = f"{'only the CONNECT, and no inner plaintext,' if tunnelled else 'no rows'} for {missing[0]}"
    detail += f" ({kind}, {first.method} {first.path})"
    if len(missing) > 1:
        detail += f" and {len(missing) - 1:,} more"
    if trial.evidence.health != "clean":
        detail += f"; {_health(trial.evidence)}"
    return Failure(detail, Contrast(f"{missing[0]}, outbound", connection.outbound.data, b""))


def _stray(trial: Trial, run: Run) -> Failure:
    """Hold rows that fit no connection against the one that they are most like."""
    streams = trial.streams
    outbound, inbound = run.content

    def likeness(target: Target) -> int:
        wire = target.wire
        return common_prefix(wire.outbound.data, outbound) + common_prefix(wire.inbound.data, inbound)

    nearest = max(streams.missing or streams.targets, key=likeness)
    wire = nearest.wire
    if wire.fits(outbound, inbound):
        return Failure(f"stream {run.stream} holds {nearest} a second time")
    direction, truth, seen = (
        ("inbound", wire.inbound, inbound)
        if wire.fits_outbound(outbound)
        else ("outbound", wire.outbound, outbound)
    )
    where = f"{nearest}, {direction}"
    if not streams.missing:
        detail = f"stream {run.stream} has plaintext that matches no connection; it parts from {where},"
    elif truth.data.startswith(seen):
        detail = f"stream {run.stream} stops {count(truth.required - len(seen), 'byte')} short of {where},"
    elif seen.startswith(truth.data):
        detail = f"stream {run.stream} has {count(len(seen) - len(truth.data), 'byte')} more than {where},"
    else:
        detail = f"stream {run.stream} differs from {where},"
    if trial.evidence.health != "clean":
        detail = f"{_health(trial.evidence)}; {detail}"
    return Failure(detail, Contrast(where, truth.data, seen))


def _check_source(trial: Trial, run: Run, target: Target) -> None:
    tls = target.connection.tls and not target.preamble
    source = "TlsUserSpace" if tls else "Syscall"
    library = trial.expect.library if tls else _SOCKET
    for index in run.outbound.rows + run.inbound.rows:
        row = trial.evidence.rows[index]
        named = row.library == library if library else row.library not in ("", _SOCKET)
        if row.source != source or not named:
            raise Failure(
                f"row {index}, of {target}, should be from {source} ({library or 'a TLS library'}), "
                f"but is from {row.source} ({row.library or 'no library'})"
            )
