"""`network`: each connection to a port of the suite's is reported, and the refused one as refused."""

from typing import NamedTuple

from tracerig.checks.actions import name
from tracerig.checks.doers import effects_of, tool_pids
from tracerig.checks.failure import Failure, Findings, count, differ
from tracerig.checks.processes.traffic import listed
from tracerig.checks.trial import Trial
from tracerig.checks.truth import owners
from tracerig.model.evidence import Reached

_LOOPBACK = ("127.0.0.1", "::ffff:127.0.0.1")


class _Port(NamedTuple):
    what: str
    least: int
    most: int
    outcome: Reached
    pids: set[int]


def ports_of(trial: Trial) -> dict[int, _Port]:
    effects, truth, tool = effects_of(trial), trial.truth, tool_pids(trial)
    ports = {
        effects.open_port: _Port(
            "the suite's listener", effects.accepted, effects.accepted, "connected", tool
        ),
        effects.closed_port: _Port(
            "the closed port", trial.expect.refused, trial.expect.refused, "refused", tool
        ),
    }
    # Behind a relay, the provider's connections are not the workload's.
    for port in () if trial.expect.relayed else {each.server_port for each in truth.connections}:
        made = [each for each in truth.connections if each.server_port == port]
        pids = owners(made) if all(each.owners for each in made) else set()
        ports[port] = _Port("the provider", sum(map(truth.is_needed, made)), len(made), "connected", pids)
    return ports


def check(trial: Trial, findings: Findings) -> str:
    ports = ports_of(trial)
    claims = [(each, each.connection) for each in trial.evidence.actions if each.connection]
    names = {
        "localhost",
        *((each.authority or "").partition(":")[0] for each in trial.subject.ledger.exchanges),
    }
    for number, port in ports.items():
        own = [(action, claim) for action, claim in claims if claim.port == number]
        # A client that is given a name may try another of its addresses first.
        own = [
            (action, x)
            for action, x in own
            if x.address in _LOOPBACK or x.outcome == port.outcome == "connected"
        ]
        if not port.least <= len(own) <= port.most:
            truth = count(port.least if len(own) < port.least else port.most, "connection")
            said = f"{port.what}, 127.0.0.1:{number}, had {truth}, but the trace has {len(own)}"
            findings.add(Failure(said, field="connection"))
        for action, claim in own:
            if claim.address not in _LOOPBACK:
                findings.add(
                    differ(f"the address of {name(action)}", _LOOPBACK[0], claim.address, field="address")
                )
            if claim.host not in (None, claim.address, *names):
                findings.add(
                    Failure(f"{name(action)} names {claim.host}, which nothing in the run did", field="host")
                )
            if claim.outcome is None and port.outcome == "connected":
                findings.miss("outcome of a connection")
            elif claim.outcome != port.outcome:
                findings.add(
                    differ(f"the outcome of {name(action)}", port.outcome, claim.outcome, field="outcome")
                )
            if action.pid is None:
                findings.miss("pid of a connection")
            elif port.pids and action.pid not in port.pids:
                said = (
                    f"{name(action)} is on pid {action.pid}, but {listed(port.pids)} connected to {port.what}"
                )
                findings.add(Failure(said, field="pid"))
    # The kernel counts all that the run's network accepted, where that network is the run's own.
    elsewhere = sum(claim.outcome == "connected" and claim.port not in ports for _, claim in claims)
    if (others := trial.subject.other_connections) and elsewhere > (
        spare := others - effects_of(trial).accepted
    ):
        said = f"other ports accepted {count(spare, 'connection')}, but the trace has {elsewhere}"
        findings.add(Failure(said, field="connection"))
    total = count(sum(port.least for port in ports.values()), "connection")
    return f"{total}, {trial.expect.refused} of them refused"
