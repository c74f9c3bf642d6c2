"""The ledger, divided between the workload and the bystander."""

from collections.abc import Iterable
from typing import NamedTuple

from tracerig.checks.sequence import quotations, retried
from tracerig.checks.subject import Subject
from tracerig.model.ledger import Call, Connection, Exchange, fingerprint


class Made(NamedTuple):
    """A call, with where it was made."""

    call: Call
    exchange: Exchange
    connection: Connection

    def __str__(self) -> str:
        return f"ledger call {self.call.index}"


class Truth:
    def __init__(self, subject: Subject) -> None:
        connections = subject.ledger.connections
        other = fingerprint(subject.bystander_key) if subject.bystander_key else None
        theirs = [each for each in connections if other and each.client == other]
        ours = [each for each in connections if each.client != other or not other]
        own_pids = owners(each for each in ours if each.client)
        self.bystander_pids = owners(theirs) - own_pids
        # A connection with no key, such as a reachability probe, goes by who held its socket.
        keyless = {each.id: owners([each]) for each in ours if theirs and not each.client}
        self.bystander = theirs
        self.connections = [each for each in ours if not keyless.get(each.id, set()) & self.bystander_pids]
        self._unowned = {number for number, pids in keyless.items() if not pids & own_pids}
        self.made = calls_on(self.connections)
        calls, marks = [each.call for each in self.made], subject.expect.side_calls
        # All that follow are indexes into `made`. First the calls that the workload may abandon.
        self.side = frozenset(
            index
            for index, call in enumerate(calls)
            if any(mark in message.text for mark in marks for message in call.messages)
        )
        self._aside = {self.made[index].connection.id for index in self.side} - {
            each.connection.id for index, each in enumerate(self.made) if index not in self.side
        }
        # Those whose reply the client may have stopped reading at any point.
        self.partly_read = self.side | {index for index, call in enumerate(calls) if call.stopped == "client"}
        # Those that a tracer may not leave out.
        self.needed = [
            index
            for index, each in enumerate(self.made)
            if not (each.call.prewarm or index in self.side) and self.is_needed(each.connection)
        ]
        self.retried = retried([(each.call, each.exchange.status) for each in self.made])
        self.built_on, self.quoted_at = quotations(calls)

    def is_needed(self, connection: Connection) -> bool:
        """False when it carried no request or only side calls, or cannot be told from the bystander's."""
        return bool(connection.exchanges) and not any(
            connection.id in optional for optional in (self._unowned, self._aside)
        )


def owners(connections: Iterable[Connection]) -> set[int]:
    return {owner.pid for connection in connections for owner in connection.owners}


def calls_on(connections: Iterable[Connection]) -> list[Made]:
    made = [
        Made(call, exchange, connection)
        for connection in connections
        for exchange in connection.exchanges
        for call in exchange.calls
    ]
    return sorted(made, key=lambda each: each.call.index)
