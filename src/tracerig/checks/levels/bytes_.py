"""`bytes`: each connection's rows join up to exactly the ledger's plaintext."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from tracerig.checks.circumstances import ports_of
from tracerig.checks.failure import Contrast, Failure, Findings, common_prefix, count, differ
from tracerig.checks.streams import Run, Side, Target
from tracerig.checks.trial import Trial
from tracerig.model.evidence import Evidence, Row

_SOCKET = "socket-syscall"
# Other names that tracers have for a library, as the first word of a row's `library`.
_ALIASES = {
    "openssl": ("ssl", "libssl"),
    "boringssl": ("ssl", "libssl", "boring"),
    "gnutls": ("libgnutls",),
    "nss": ("nspr", "libnss", "libnspr"),
    "go": ("golang", "gotls", "crypto"),
}
# Each stray stream is held against every connection, so only this many are explained.
_MOST_EXPLAINED = 50


def check(trial: Trial, findings: Findings) -> str:
    streams, evidence = trial.streams, trial.evidence
    foreign = _foreign(trial)
    missing = list(streams.missing)
    stray = [run for run in streams.stray if not any(run is each for each in foreign)]
    findings.add(*(_stray(trial, run, missing) for run in stray[:_MOST_EXPLAINED]))
    findings.add(*(Failure(f"stream {run.stream} matches no connection") for run in stray[_MOST_EXPLAINED:]))
    findings.add(*(_missing(trial, target) for target in missing))
    for run, target in streams.matched:
        findings.add(*_misnamed(trial, run, target), *_out_of_order(evidence.rows, run, target))
    unjudged = {index for run in foreign for index in _rows(run)}
    for index, row in enumerate(evidence.rows):
        if not row.complete and index not in unjudged:
            findings.add(Failure(f"the tracer marks row {index}, of stream {row.stream}, as incomplete"))
    if evidence.health != "clean" and not findings.wrong:
        findings.add(Failure(f"the rows match, but {_health(evidence)}"))
    if all(row.server_port is None for row in evidence.rows):
        findings.miss("server port")
    matched = [run for run, target in streams.matched if not target.preamble]
    sent, received = (sum(len(run.content[side]) for run in matched) for side in (0, 1))
    rows = [row for index, row in enumerate(evidence.rows) if index not in unjudged]
    sources = sorted({f"{row.source} ({row.library})" for row in rows})
    return (
        f"{sent:,} bytes out and {received:,} in equal the ledger's, on {count(len(matched), 'connection')}, "
        f"in {count(len(rows), 'row')} from {' and '.join(sources)}"
        + (f"; {count(len(foreign), 'stream')} with other peers not judged" if foreign else "")
    )


def _rows(run: Run) -> list[int]:
    return run.outbound.rows + run.inbound.rows


def _foreign(trial: Trial) -> list[Run]:
    rows = trial.evidence.rows
    runs = [
        run
        for run in trial.streams.stray
        if trial.peers.owns_stream(*run.content, {rows[index].server_port for index in _rows(run)})
    ]
    return runs if trial.peers.has_room(len(runs)) else []


def _health(evidence: Evidence) -> str:
    return f"the trace calls itself degraded: {'; '.join(evidence.diagnostics[:3]) or 'it gives no reason'}"


def _missing(trial: Trial, target: Target) -> Failure:
    connection = target.connection
    first = connection.exchanges[0]
    kind = f"{connection.protocol} {'over TLS' if connection.tls else 'in the clear'}"
    tunnelled = connection.tunnel and any(
        each.preamble and each.connection is connection for _, each in trial.streams.matched
    )
    detail = f"{'only the CONNECT, and no inner plaintext,' if tunnelled else 'no rows'} for {target}"
    detail += f" ({kind}, {first.method} {first.path})"
    if trial.evidence.health != "clean":
        detail += f"; {_health(trial.evidence)}"
    return Failure(detail, Contrast(f"{target}, outbound", connection.outbound.data, b""))


def _stray(trial: Trial, run: Run, missing: list[Target]) -> Failure:
    """Hold rows that fit no connection against the one that they are most like, which leaves `missing`."""
    outbound, inbound = run.content

    def likeness(target: Target) -> int:
        wire = target.wire
        return common_prefix(wire.outbound.data, outbound) + common_prefix(wire.inbound.data, inbound)

    nearest = max(missing or trial.streams.targets, key=likeness)
    wire = nearest.wire
    if wire.fits(outbound, inbound):
        return Failure(f"stream {run.stream} holds {nearest} a second time")
    direction, truth, seen = (
        ("inbound", wire.inbound, inbound)
        if wire.fits_outbound(outbound)
        else ("outbound", wire.outbound, outbound)
    )
    where = f"{nearest}, {direction}"
    if not missing:
        detail = f"stream {run.stream} has plaintext that matches no connection; it parts from {where},"
    elif truth.data.startswith(seen):
        detail = f"stream {run.stream} stops {count(truth.required - len(seen), 'byte')} short of {where},"
    elif seen.startswith(truth.data):
        detail = f"stream {run.stream} has {count(len(seen) - len(truth.data), 'byte')} more than {where},"
    else:
        detail = f"stream {run.stream} differs from {where},"
    missing[:] = [each for each in missing if each is not nearest]
    if trial.evidence.health != "clean":
        detail = f"{_health(trial.evidence)}; {detail}"
    return Failure(detail, Contrast(where, truth.data, seen))


def _misnamed(trial: Trial, run: Run, target: Target) -> Iterator[Failure]:
    """One finding for each wrong value, at the first row that has it."""
    tls = target.connection.tls and not target.preamble
    source = "TlsUserSpace" if tls else "Syscall"
    wanted = trial.expect.library if tls else _SOCKET
    libraries = [each.lower() for each in ((wanted,) if isinstance(wanted, str) else wanted or ())]
    rows = [(index, trial.evidence.rows[index]) for index in sorted(_rows(run), reverse=True)]
    for (origin, library), index in {(row.source, row.library): index for index, row in rows}.items():
        # One connection has one library, whichever the case expects.
        names = libraries or [each for each in [rows[-1][1].library.lower()] if each not in ("", _SOCKET)]
        if origin != source or not any(_is_called(each, library.lower()) for each in names):
            either = " or ".join(names) or "a TLS library"
            yield Failure(
                f"row {index}, of {target}, should be from {source} ({either}), "
                f"but is from {origin} ({library or 'no library'})",
                field="source" if origin != source else "library",
            )
    connection = target.connection
    for port, index in {row.server_port: index for index, row in rows}.items():
        if connection.server_port and port is not None and port not in ports_of(connection):
            where = f"`server port` in row {index}, of {target},"
            yield differ(where, connection.server_port, port, field="server port")


def _is_called(library: str, name: str) -> bool:
    return name == library or re.split("[^a-z]", name)[0] in (library, *_ALIASES.get(library, ()))


def _out_of_order(rows: Sequence[Row], run: Run, target: Target) -> Iterator[Failure]:
    """No reply comes before its request. A write may be noted on its return, after the reply has begun."""
    connection = target.connection
    if target.preamble:
        return
    sent, received = _edges(rows, run.outbound), _edges(rows, run.inbound)
    bounds = [
        (each.request_end, each.reply_start, each.required or each.reply_start + 1)
        for each in connection.exchanges
        if each.request_end is not None and each.reply_start is not None
    ]
    if not bounds and connection.protocol == "http/1.1" and len(sent) > 1:
        # An older ledger has no offsets, but in HTTP/1 the client speaks first.
        bounds = [(sent[1], 0, connection.inbound.required)]
    for request_end, reply_start, reply_end in bounds:
        asked = run.outbound.rows[: bisect_right(sent, request_end) - 1][-2:]
        heard = run.inbound.rows[bisect_left(received, reply_start) : bisect_left(received, reply_end)]
        for request, reply in zip(asked[::-1], heard[-1:] + heard[:1], strict=False):
            if reply < request:
                detail = (
                    f"row {reply}, of {target}, holds a reply, but its request comes later, in row {request}"
                )
                yield Failure(detail, field="order")
                return


def _edges(rows: Sequence[Row], side: Side) -> list[int]:
    """Where each row begins in the masked stream, and where the last one ends."""
    ends = accumulate((len(rows[index].data) for index in side.rows), initial=0)
    return [side.masked.offset(end) for end in ends]
