"""`http`: one `http.message` for each request and each response."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from tracerig.checks.actions import name
from tracerig.checks.calls import NONE, group
from tracerig.checks.circumstances import Clock, compare_server
from tracerig.checks.comparison import Comparison
from tracerig.checks.failure import Failure, Findings, count, differ
from tracerig.checks.pairing import pair_in_turn
from tracerig.checks.trial import Trial
from tracerig.model.evidence import Action, Http, Server
from tracerig.model.ledger import Connection, Exchange
from tracerig.model.llm import Outcome
from tracerig.model.masking import mask_target

# A faulty message is held against this many of the ledger's that are left.
_MOST_TRIED = 64


class _Sent(NamedTuple):
    """A message of the ledger. A CONNECT and its answer have no exchange."""

    lines: list[str]
    needed: bool
    connection: Connection
    exchange: Exchange | None = None
    body_sha256: str | None = None
    # What its own status may be, the truest first. Empty when that cannot be known.
    statuses: tuple[Outcome, ...] = ()

    def __str__(self) -> str:
        return f"the {self.lines[0]} on connection {self.connection.id}"


class _Claim(NamedTuple):
    line: str
    body_sha256: str | None
    status: Outcome | None
    server: Server | None
    times: tuple[int | None, int | None]


def check(trial: Trial, findings: Findings) -> str:
    truths = list(_messages(trial))
    actions = [each for each in trial.actions.of("http.message") if not _is_interim(each)]
    claims = [_claim(each) for each in actions]
    places = group(each.lines for each in truths)
    hashed = group([each.body_sha256] for each in truths)

    @cache
    def near(line: str, digest: str | None) -> frozenset[int]:
        alike = places.get(line, NONE)
        return alike & (hashed.get(digest, NONE) | hashed.get(None, NONE)) if digest else alike

    @cache
    def holds(claim: _Claim, index: int) -> bool:
        return not _compare(trial, "", claim, truths[index]).wrong

    pairing, _ = pair_in_turn(
        [near(*claim[:2]) for claim in claims],
        [claim.times[0] for claim in claims],
        lambda at, index: holds(claims[at], index),
        [at for at, each in enumerate(truths) if each.needed],
    )
    for at, index in pairing.truth_of.items():
        findings.miss(*_compare(trial, "", claims[at], truths[index]).unreported)
    foreign = _foreign(trial, [actions[at] for at in pairing.extra], bool(pairing.missing))
    missing = list(pairing.missing)
    # Those that have a lost message's line go first, so that no other takes their place.
    lost_lines = {line for index in missing for line in truths[index].lines}
    for at in sorted(pairing.extra, key=lambda at: claims[at].line not in lost_lines):
        if actions[at].id not in foreign:
            findings.add(*_unpaired(trial, actions[at], claims[at], truths, missing, places))
    findings.add(*(Failure(f"no http.message for {truths[index]}") for index in missing))
    kinds = Counter(claims[at].line.split()[0] for at in pairing.truth_of)
    return (
        f"{count(kinds['request'], 'request')} and {count(kinds['response'], 'response')} "
        "have the ledger's method, path and status"
        + (f"; {count(len(foreign), 'message')} with other peers not judged" if foreign else "")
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


def claimed_hash(action: Action) -> str | None:
    return action.http.body_sha256.lower() if action.http and action.http.body_sha256 else None


def request_lines(exchange: Exchange) -> list[str]:
    """A tracer may give the path with its query or without."""
    paths = mask_target(exchange.path), exchange.path.partition("?")[0]
    return [f"request {exchange.method} {path}" for path in paths]


def response_lines(exchange: Exchange) -> list[str]:
    return [] if exchange.status is None else [f"response {exchange.status}"]


def _claim(action: Action) -> _Claim:
    status = action.status if action.states_status else None
    times = action.start_ns, action.end_ns
    return _Claim(claimed_line(action), claimed_hash(action), status, action.server, times)


def _compare(trial: Trial, holder: str, claim: _Claim, sent: _Sent) -> Comparison:
    into, exchange = Comparison(), sent.exchange
    if exchange is None:
        return into
    if sent.body_sha256:
        into.offer(holder, "body's SHA-256", sent.body_sha256, claim.body_sha256)
    if sent.statuses and claim.status:
        into.require(holder, "status", sent.statuses[0], claim.status, claim.status in sent.statuses)
    if not trial.expect.relayed:
        compare_server(into, holder, claim.server, exchange, sent.connection)
    clock = Clock(into, holder, claim.times)
    clock.within(trial.subject.window)
    if claim.line.startswith("request"):
        clock.began_asking(exchange.times)
    else:
        clock.began_hearing(exchange.times)
        # Only a request names its host.
        into.unreported = [field for field in into.unreported if field != "server"]
    if exchange.times and claim.times[0] is None:
        into.unreported.append("times")
    return into


def _unpaired(
    trial: Trial,
    action: Action,
    claim: _Claim,
    truths: list[_Sent],
    missing: list[int],
    places: dict[str, frozenset[int]],
) -> list[Failure]:
    """Hold a message that fits none against the lost one that it is most like, which leaves `missing`."""
    alike = places.get(claim.line, NONE)
    tried = [index for index in missing if index in alike] or [
        index for index in missing if truths[index].lines[0].split()[0] == claim.line.split()[0]
    ]
    if not tried:
        return [Failure(f"{name(action)} is one too many: the ledger has {len(alike):,} of `{claim.line}`")]
    faults = {
        index: _compare(trial, name(action), claim, truths[index]).wrong for index in tried[:_MOST_TRIED]
    }
    missing.remove(nearest := min(faults, key=lambda index: len(faults[index])))
    sent = truths[nearest]
    call = next((each.index for each in sent.exchange.calls), None) if sent.exchange else None
    line = [] if nearest in alike else [differ(name(action), sent.lines[0], claim.line, call=call)]
    return line + [wrong.failure(sent, call) for wrong in faults[nearest]]


def _foreign(trial: Trial, extra: list[Action], any_lost: bool) -> set[str]:
    """The ids of the messages that went to other peers. A response with no server goes by count alone."""
    peers, foreign, unanswered = trial.peers, set(), 0
    nameless = []
    for action in extra:
        http, port = action.http or Http(direction="inbound"), (action.server or Server()).port
        if http.direction == "inbound" and port is None:
            nameless.append(action.id)
        elif peers.owns_request(http.method, http.path, port):
            foreign.add(action.id)
            unanswered += 1 if http.direction == "outbound" else -1
    return foreign | set(nameless if any_lost and unanswered > 0 else nameless[: max(unanswered, 0)])


def _messages(trial: Trial) -> Iterator[_Sent]:
    truth = trial.truth
    unread = {id(truth.made[index].exchange) for index in truth.partly_read}
    side = {id(truth.made[index].exchange) for index in truth.side}
    # Where the rows show that the client read to the end, no response was left unfinished.
    drained = {
        target.connection.id
        for run, target in trial.streams.matched
        if not target.preamble and run.content[1] == target.wire.inbound.data
    }
    for connection in truth.connections:
        if connection.tunnel:
            yield _Sent(["request CONNECT"], False, connection)
            answer = connection.tunnel.response[9:12].decode(errors="replace")
            yield _Sent([f"response {answer}"], False, connection)
        for exchange in connection.exchanges:
            needed = truth.is_needed(connection) and (exchange.websocket or id(exchange) not in side)
            call = exchange.calls[0] if exchange.calls and not exchange.websocket else None
            digest = call.request_sha256 if call else None
            asked: tuple[Outcome, ...] = ("success",) if call else ()
            yield _Sent(request_lines(exchange), needed, connection, exchange, digest, asked)
            if lines := response_lines(exchange):
                whole = id(exchange) not in unread
                statuses = _statuses(exchange, connection.id in drained) if whole else ()
                digest = call.response_sha256 if call and whole else None
                yield _Sent(lines, needed and whole, connection, exchange, digest, statuses)


def _statuses(exchange: Exchange, drained: bool) -> tuple[Outcome, ...]:
    """A refusal may be called a whole message or an error, and a cut one incomplete or an error."""
    outcomes = set() if exchange.websocket else {call.outcome for call in exchange.calls}
    if "incomplete" in outcomes:
        return "incomplete", "error"
    statuses: tuple[Outcome, ...] = ("success",) if drained else ("success", "incomplete")
    return (*statuses, "error") if "error" in outcomes or (exchange.status or 0) >= 400 else statuses


def _is_interim(action: Action) -> bool:
    return claimed_line(action) in ("response 100", "response 102", "response 103")
