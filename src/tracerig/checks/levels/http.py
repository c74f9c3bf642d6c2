"""`http`: one `http.message` for each request and each response."""

from collections import Counter
from collections.abc import Iterator

from tracerig.checks.actions import name
from tracerig.checks.calls import NONE, group
from tracerig.checks.failure import Failure, Findings, count, differ
from tracerig.checks.pairing import pair
from tracerig.checks.trial import Trial
from tracerig.model.evidence import Action
from tracerig.model.ledger import Connection, Exchange
from tracerig.model.masking import mask_target


def check(trial: Trial, findings: Findings) -> str:
    truths = [
        (lines, connection, needed and trial.truth.is_needed(connection))
        for connection in trial.truth.connections
        for lines, needed in _messages(connection)
    ]
    actions = [each for each in trial.actions.of("http.message") if not _is_interim(each)]
    claims = [claimed_line(each) for each in actions]
    places = group(lines for lines, _, _ in truths)
    pairing = pair(
        claims, lambda line: places.get(line, NONE), [i for i, each in enumerate(truths) if each[2]]
    )
    if pairing.missing:
        (line, *_), connection, _ = truths[pairing.missing[0]]
        for index in pairing.extra:
            if claims[index].split()[0] == line.split()[0]:
                raise differ(name(actions[index]), line, claims[index])
        raise Failure(
            f"no http.message for the {line} on connection {connection.id}: "
            f"expected {sum(needed for _, _, needed in truths):,} messages, saw {len(claims):,}"
        )
    if pairing.extra:
        line = claims[pairing.extra[0]]
        raise Failure(
            f"{name(actions[pairing.extra[0]])} is one too many: "
            f"the ledger has {len(places.get(line, NONE)):,} of `{line}`, the trace {claims.count(line):,}"
        )
    kinds = Counter(line.split()[0] for line in claims)
    return (
        f"{count(kinds['request'], 'request')} and {count(kinds['response'], 'response')} "
        "have the ledger's method, path and status"
    )


def claimed_line(action: Action) -> str:
    if (http := action.http) is None:
        return "message with no detail"
    if http.direction == "inbound":
        return f"response {http.status}"
    # Tracers put a CONNECT's authority in different places.
    return (
        "request CONNECT"
        if http.method == "CONNECT"
        else f"request {http.method} {mask_target(http.path or '')}"
    )


def request_lines(exchange: Exchange) -> list[str]:
    """A tracer may give the path with its query or without."""
    paths = mask_target(exchange.path), exchange.path.partition("?")[0]
    return [f"request {exchange.method} {path}" for path in paths]


def response_lines(exchange: Exchange) -> list[str]:
    return [] if exchange.status is None else [f"response {exchange.status}"]


def _messages(connection: Connection) -> Iterator[tuple[list[str], bool]]:
    if connection.tunnel:
        yield ["request CONNECT"], False
        yield [f"response {connection.tunnel.response[9:12].decode(errors='replace')}"], False
    for exchange in connection.exchanges:
        yield request_lines(exchange), True
        if lines := response_lines(exchange):
            yield lines, True


def _is_interim(action: Action) -> bool:
    return claimed_line(action) in ("response 100", "response 102", "response 103")
