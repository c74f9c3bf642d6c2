"""The ledger, divided between the workload and the bystander."""

from collections.abc import Iterable
from typing import NamedTuple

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
        # Indexes into `made`: the calls that a tracer may not leave out.
        self.needed = [
            index
            for index, each in enumerate(self.made)
            if not each.call.prewarm and self.is_needed(each.connection)
        ]

    def is_needed(self, connection: Connection) -> bool:
        """False when it carried no request, or when it cannot be told from the bystander's."""
        return bool(connection.exchanges) and connection.id not in self._unowned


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
