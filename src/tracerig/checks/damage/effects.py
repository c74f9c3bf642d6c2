"""Damage to files, connections and MCP calls. It spares what the truth cannot tell."""

from random import Random

from msgspec.structs import replace

from tracerig.checks.damage.choosing import NothingToDamage, beside, changed, choose, without
from tracerig.checks.levels.files import claims_in
from tracerig.checks.trial import Trial
from tracerig.model.effects import Effects
from tracerig.model.evidence import Action, Connection, Evidence, File, Mcp


def drop_file(trial: Trial, random: Random) -> Evidence:
    return without(trial.evidence, *_of_a_file(trial, random))


def invent_file(trial: Trial, random: Random) -> Evidence:
    effects = _effects(trial)
    kept = [path for path, entry in effects.before.items() if entry.sha256 and path not in effects.changes()]
    file = File(path=f"{effects.work}/{random.choice([*kept, 'invented.txt'])}", change="modified")
    return beside(trial.evidence, _of_a_file(trial, random)[0], kind="file.write", file=file)


def move_file(trial: Trial, random: Random) -> Evidence:
    evidence, actions = trial.evidence, _of_a_file(trial, random)
    others = {each.pid for each in evidence.actions if each.pid} - {each.pid for each in actions}
    pid = choose(random, sorted(others), "other process")
    for action in actions:
        evidence = changed(evidence, action, pid=pid)
    return evidence


def drop_connection(trial: Trial, random: Random) -> Evidence:
    effects = _effects(trial)
    return without(trial.evidence, _connection(trial, random, effects.open_port, effects.closed_port)[0])


def change_address(trial: Trial, random: Random) -> Evidence:
    action, claim = _connection(trial, random, _effects(trial).open_port)
    return changed(trial.evidence, action, connection=replace(claim, address="127.0.0.2"))


def hide_refusal(trial: Trial, random: Random) -> Evidence:
    action, claim = _connection(trial, random, _effects(trial).closed_port)
    return changed(trial.evidence, action, connection=replace(claim, outcome="connected"), status="success")


def drop_mcp(trial: Trial, random: Random) -> Evidence:
    return without(trial.evidence, choose(random, _mcp_calls(trial), "mcp.tool_call")[0])


def change_result(trial: Trial, random: Random) -> Evidence:
    action, claim = choose(random, _mcp_calls(trial), "mcp.tool_call")
    return changed(trial.evidence, action, mcp=replace(claim, result=f"{claim.result}."))


def hide_error(trial: Trial, random: Random) -> Evidence:
    failed = [action for action, _ in _mcp_calls(trial) if action.status == "error"]
    return changed(trial.evidence, choose(random, failed, "mcp.tool_call that failed"), status="success")


def _effects(trial: Trial) -> Effects:
    if trial.subject.effects is None:
        raise NothingToDamage("the case asks for none of files, network and mcp")
    return trial.subject.effects


def _of_a_file(trial: Trial, random: Random) -> list[Action]:
    """All the actions about one file of the scripted tool's."""
    claims = claims_in(trial, _effects(trial).work)
    path = choose(random, [path for path in trial.expect.tool_files if path in claims], "file of the tool's")
    return [each.action for each in claims[path]]


def _connection(trial: Trial, random: Random, *ports: int) -> tuple[Action, Connection]:
    own = [(each, each.connection) for each in trial.evidence.actions if each.connection]
    return choose(
        random, [each for each in own if each[1].port in ports], "connection to a port of the suite's"
    )


def _mcp_calls(trial: Trial) -> list[tuple[Action, Mcp]]:
    return [(each, each.mcp) for each in trial.evidence.actions if each.mcp]
